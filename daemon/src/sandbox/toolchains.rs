//! What of the user's machine a sandbox needs in order to build, and what it must never see.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use lonca_core::Name;
use lonca_core::policy::Sandboxes;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::programs::{installation_of, linked_programs, with_prefix};
use super::registries::Sources;
use super::{Registries, Upstream, downloads};
use crate::base::home::create_private_folder;
use crate::base::{AtPath, Error, Home};

/// Tools that install under the user's home: the variable that says where, and the usual place.
const INSTALLATIONS: [(&str, &str); 16] = [
    ("RUSTUP_HOME", ".rustup"),
    ("PYENV_ROOT", ".pyenv"),
    ("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
    ("UV_TOOL_DIR", ".local/share/uv/tools"),
    ("PIPX_HOME", ".local/share/pipx"),
    ("NVM_DIR", ".nvm"),
    ("FNM_DIR", ".local/share/fnm"),
    ("VOLTA_HOME", ".volta"),
    ("COREPACK_HOME", ".cache/node/corepack"),
    ("ASDF_DATA_DIR", ".asdf"),
    ("MISE_DATA_DIR", ".local/share/mise"),
    ("RBENV_ROOT", ".rbenv"),
    ("SDKMAN_DIR", ".sdkman"),
    ("POETRY_HOME", ".local/share/pypoetry"),
    ("DOTNET_ROOT", ".dotnet"),
    ("GEM_HOME", ".gem/ruby"),
];
/// Variables that choose a toolchain or a language, and hold no secret.
const SETTINGS: [&str; 11] = [
    "LANG",
    "LC_ALL",
    "TZ",
    "USER",
    "LOGNAME",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "GOROOT",
    "JAVA_HOME",
];
/// Variables that say where the certificates to trust are.
const CERTIFICATES: [&str; 8] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NIX_SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
];
/// How the options start that tell a JVM the same.
const JVM_TRUST_STORE: &str = "-Djavax.net.ssl.trustStore";
const SECRETS: [&str; 5] = [".ssh", ".gnupg", ".aws", ".config/gh", ".config/lonca"];

/// The user's toolchains, as their own shell finds them.
///
/// Any command may start the daemon, with any environment. So humans' commands save this, and the
/// daemon reads what was saved.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Toolchains {
    /// The user's checkout.
    pub checkout: Option<PathBuf>,
    user_home: PathBuf,
    pub(super) cargo_home: PathBuf,
    path: Vec<PathBuf>,
    folders: BTreeSet<PathBuf>,
    secrets: BTreeSet<PathBuf>,
    settings: BTreeMap<String, String>,
    /// The values of `[sandbox] env`.
    passed: BTreeMap<String, String>,
    /// The checkout's ignored files that `[verification] copy` named.
    pub(crate) copied: BTreeSet<PathBuf>,
    pub(super) downloads: BTreeMap<PathBuf, PathBuf>,
    pub(crate) upstream: Upstream,
    package_settings: Sources,
    #[serde(skip)]
    pub(crate) registries: Registries,
}

impl Toolchains {
    /// Those of this process's environment.
    pub fn detect(home: &Home, checkout: Option<PathBuf>) -> Self {
        let user_home = env::home_dir().unwrap_or_else(|| "/nonexistent".into());
        let place = |variable: &str, usual: &str| {
            let set = env::var_os(variable).map(PathBuf::from).filter(|it| it.is_absolute());
            set.unwrap_or_else(|| user_home.join(usual))
        };
        let path: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default())
            .filter(|folder| folder.is_absolute())
            .collect();
        let mut settings: BTreeMap<String, String> = SETTINGS
            .iter()
            .chain(&CERTIFICATES)
            .filter_map(|it| Some((it.to_string(), env::var(it).ok()?)))
            .collect();
        let mut folders: BTreeSet<PathBuf> = path.iter().flat_map(|it| with_prefix(it)).collect();
        let own_folders = path.iter().filter(|folder| !super::spec::is_in_system(folder));
        folders.extend(own_folders.flat_map(|folder| linked_programs(folder)));
        let certificates =
            CERTIFICATES.iter().filter_map(|it| settings.get(*it)).map(PathBuf::from);
        folders.extend(certificates.filter(|path| path.is_absolute()));
        for (variable, folder) in
            INSTALLATIONS.map(|(variable, usual)| (variable, place(variable, usual)))
        {
            if folder.is_dir() {
                settings.insert(variable.to_owned(), folder.display().to_string());
                folders.insert(folder);
            }
        }
        // A virtual environment is only links into the Python that made it.
        let environments =
            checkout.iter().flat_map(|it| [".venv", "venv"].map(|name| it.join(name)));
        let pythons = environments.flat_map(|it| it.join("bin/python").canonicalize());
        folders.extend(pythons.filter_map(|it| Some(it.parent()?.parent()?.to_owned())));
        let (cargo_home, python) =
            (place("CARGO_HOME", ".cargo"), place("PYTHONUSERBASE", ".local"));
        // Go reads a folder of downloads as it reads a proxy.
        let modules = place("GOMODCACHE", "go/pkg/mod").join("cache/download");
        let package_settings = Sources::detect(place);
        settings.extend(package_settings.variables.clone());
        // The variable would override a proxy that the user has set with `go env -w`.
        let go_settings = fs::read_to_string(place("XDG_CONFIG_HOME", ".config").join("go/env"));
        if !go_settings.is_ok_and(|it| it.contains("GOPROXY=")) {
            let next = settings.remove("GOPROXY").unwrap_or("https://proxy.golang.org".to_owned());
            settings.insert("GOPROXY".to_owned(), format!("file://{},{next}", modules.display()));
        }
        let jvm_options = ["JAVA_TOOL_OPTIONS", "MAVEN_OPTS", "GRADLE_OPTS"].map(env::var);
        let jvm_options = jvm_options.iter().flatten().flat_map(|it| it.split_whitespace());
        for option in jvm_options.filter(|it| it.starts_with(JVM_TRUST_STORE)) {
            *settings.entry("JAVA_TOOL_OPTIONS".to_owned()).or_default() += &format!(" {option}");
            folders.extend(option.strip_prefix(&format!("{JVM_TRUST_STORE}=")).map(PathBuf::from));
        }
        settings.insert("PYTHONUSERBASE".to_owned(), python.display().to_string());
        folders.extend([python.join("lib"), modules]);

        let mut secrets: BTreeSet<PathBuf> = SECRETS.map(|it| user_home.join(it)).into();
        secrets.extend([home.root().to_owned(), home.socket().to_owned()]);
        secrets.extend([
            place("XDG_CONFIG_HOME", ".config").join("lonca"),
            cargo_home.join("credentials.toml"),
        ]);
        secrets.extend(env::var_os("SSH_AUTH_SOCK").map(PathBuf::from));
        Self {
            downloads: downloads::detect(place),
            upstream: Upstream::new(|name| env::var(name).ok()),
            package_settings,
            checkout,
            user_home,
            cargo_home,
            path,
            folders,
            secrets,
            settings,
            ..Self::default()
        }
    }

    /// The same, with the ignored files of the checkout that checks are to get.
    #[must_use]
    pub fn with_copied(self, copied: BTreeSet<PathBuf>) -> Self {
        Self { copied, ..self }
    }

    /// Those that were saved for a repository, or else this process's.
    pub fn load(home: &Home, repo: &Name) -> Self {
        let saved = fs::read(file(home, repo)).ok().and_then(|it| serde_json::from_slice(&it).ok());
        let mut toolchains: Self = saved.unwrap_or_else(|| Self::detect(home, None));
        toolchains.secrets.extend([home.root().to_owned(), home.socket().to_owned()]);
        toolchains
    }

    /// The same, with the values of `[sandbox] env`: this shell's, or else those that were saved.
    #[must_use]
    pub fn with_values(mut self, home: &Home, repo: &Name, settings: &Sandboxes) -> Self {
        let earlier = Self::load(home, repo);
        for name in settings.env.iter().map(|name| name.as_str()) {
            let value = env::var(name).ok().or_else(|| earlier.passed.get(name).cloned());
            self.passed.extend(value.map(|value| (name.to_owned(), value)));
        }
        self
    }

    /// The same, with this process's values of `[sandbox] env` where none was saved. A hardened
    /// daemon has no others.
    #[must_use]
    pub(crate) fn or_own_values(mut self, settings: &Sandboxes) -> Self {
        for (name, value) in
            settings.env.iter().filter_map(|it| Some((it, env::var(it.as_str()).ok()?)))
        {
            self.passed.entry(name.to_string()).or_insert(value);
        }
        self
    }

    /// Saves them for the daemon, readable by their owner alone.
    pub fn save(mut self, home: &Home, repo: &Name, settings: &Sandboxes) -> Result<Self, Error> {
        self = self.with_values(home, repo, settings);
        let (folder, path) = (home.checks(repo), file(home, repo));
        create_private_folder(&folder)?;
        let mut new = NamedTempFile::new_in(&folder).at(&folder)?;
        writeln!(new, "{:#}", serde_json::json!(self)).at(&path)?;
        new.persist(&path).map_err(|failure| failure.error).at(&path)?;
        Ok(self)
    }

    /// The same, with what `[sandbox]` adds and without what it does not name.
    #[must_use]
    pub fn under(mut self, settings: &Sandboxes) -> Self {
        for path in settings.read_only.iter().map(|path| path.as_str()) {
            // An absolute path replaces the one that it is joined to.
            self.folders.insert(self.user_home.join(path.strip_prefix("~/").unwrap_or(path)));
        }
        self.passed.retain(|name, _| settings.env.iter().any(|it| it.as_str() == name));
        self.registries = self.package_settings.read(&self.folders, &self.passed);
        self.registries.left_out.extend(self.upstream.problem());
        self.folders.extend(self.registries.paths.clone());
        self
    }

    /// The user's package settings, once [`Self::under`] has read them.
    pub fn registries(&self) -> &Registries {
        &self.registries
    }

    /// The same, with whatever else a program needs that is installed at `path`.
    #[must_use]
    pub fn with_program(mut self, path: &Path) -> Self {
        self.folders
            .insert(installation_of(&path.canonicalize().unwrap_or_else(|_| path.to_owned())));
        self
    }

    /// The variables of `[sandbox] env` that have a value.
    pub fn passed(&self) -> BTreeSet<String> {
        self.passed.keys().cloned().collect()
    }

    /// The user's home.
    pub fn user_home(&self) -> &Path {
        &self.user_home
    }

    /// Whether a sandbox that could read `real` would see a key, the whole checkout or the whole home.
    pub fn would_expose(&self, real: &Path) -> bool {
        let mut secrets = self.secrets.iter().filter_map(|path| path.canonicalize().ok());
        self.private().any(|it| it.starts_with(real)) || secrets.any(|it| real.starts_with(it))
    }

    /// Whether `path` is in one of the folders that they give a sandbox.
    pub fn shows(&self, path: &Path) -> bool {
        self.visible().iter().any(|folder| path.starts_with(folder))
    }

    /// A clean environment in which the toolchains work, around a home of its own.
    pub fn environment(&self, home: &Path) -> BTreeMap<String, OsString> {
        let settings = self.settings.iter().chain(&self.passed);
        let mut variables: BTreeMap<String, OsString> =
            settings.map(|(name, value)| (name.clone(), value.into())).collect();
        let path =
            self.path.iter().map(PathBuf::as_path).chain(["/usr/bin", "/bin"].map(Path::new));
        variables.insert("PATH".to_owned(), env::join_paths(path).unwrap_or_default());
        // The home is a mount of its own, so pnpm would put its store in the tree, as files to propose.
        // Other projects are spared the setting, of which npm warns.
        if self.checkout.as_ref().is_some_and(|it| it.join("pnpm-lock.yaml").exists()) {
            let store = OsString::from(home.join(".local/share/pnpm/store"));
            let names = ["npm_config_store_dir", "pnpm_config_store_dir"];
            variables.extend(names.map(|name| (name.to_owned(), store.clone())));
        }
        // A JVM ignores `HOME`.
        let mut maven_options = variables.remove("MAVEN_OPTS").unwrap_or_default();
        maven_options.extend([" -Duser.home=".as_ref(), home.as_os_str()]);
        variables.insert("MAVEN_OPTS".to_owned(), maven_options);
        variables.insert("GRADLE_USER_HOME".to_owned(), home.join(".gradle").into());
        // Gems are installed in the home, and those that the user has are still found.
        if let Some(mut gems) = variables.insert("GEM_HOME".to_owned(), home.join(".gem").into()) {
            gems.push(":");
            variables.insert("GEM_PATH".to_owned(), gems);
        }
        variables.insert("HOME".to_owned(), home.into());
        variables
    }

    /// What must stay hidden, also where it lies inside a folder of the system.
    pub(super) fn private(&self) -> impl Iterator<Item = PathBuf> {
        let all = [&self.user_home].into_iter().chain(&self.checkout).chain(&self.secrets);
        all.filter_map(|path| path.canonicalize().ok())
    }

    /// The folders to mount: each once, and none that holds or lies in something private.
    pub(super) fn visible(&self) -> Vec<PathBuf> {
        let private: Vec<PathBuf> = self.private().collect();
        let user_home = self.user_home.canonicalize().unwrap_or_default();
        let is_safe = |real: &PathBuf| {
            private.iter().all(|it| {
                !it.starts_with(real)
                    && (*it == user_home || !real.starts_with(it) || user_home.starts_with(it))
            })
        };
        let is_mounted =
            |folder: &Path| super::spec::is_in_system(folder) && !folder.starts_with(&user_home);
        let mut visible: Vec<PathBuf> = Vec::new();
        for folder in &self.folders {
            let is_covered = is_mounted(folder) || visible.iter().any(|it| folder.starts_with(it));
            if !is_covered && folder.canonicalize().is_ok_and(|real| is_safe(&real)) {
                visible.push(folder.clone());
            }
        }
        visible
    }
}

fn file(home: &Home, repo: &Name) -> PathBuf {
    home.checks(repo).join("toolchains.json")
}
