//! The clouds through which companies reach a model. A sandbox gets one identity's credentials, and
//! never the folder in which the cloud's own tools keep all of them.

use std::collections::BTreeMap;

use ini::Ini;

use super::needs::{Needs, has_program};
use super::settings::{get, malformed, read_json, read_text, string, user_home, users_path};
use crate::base::failure::Result;

const AWS_KEYS: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
pub const GOOGLE_CREDENTIALS: &str = "GOOGLE_APPLICATION_CREDENTIALS";
const AZURE_PRINCIPAL: [&str; 3] = ["AZURE_CLIENT_SECRET", "AZURE_CLIENT_ID", "AZURE_TENANT_ID"];

/// One profile of the AWS tools.
pub struct AwsProfile {
    name: String,
    settings: BTreeMap<String, String>,
}

impl AwsProfile {
    /// The one named, or else the one that the variables choose.
    pub fn read(needs: &Needs, name: Option<&str>) -> Result<Self> {
        let name = name.map(str::to_owned).or_else(|| needs.variable("AWS_PROFILE"));
        let (name, mut settings) = (name.unwrap_or("default".to_owned()), BTreeMap::new());
        for (variable, usual) in [
            ("AWS_CONFIG_FILE", ".aws/config"),
            ("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
        ] {
            let path = needs.variable(variable).map_or_else(|| user_home().join(usual), Into::into);
            let options = ini::ParseOption {
                enabled_quote: false,
                enabled_escape: false,
                ..Default::default()
            };
            let file = Ini::load_from_str_opt(&read_text(&path)?, options)
                .map_err(|error| malformed(&path, error))?;
            let sections =
                [name.clone(), format!("profile {name}")].map(|it| file.section(Some(it)));
            let pairs = sections.into_iter().flatten().flat_map(|section| section.iter());
            settings.extend(pairs.map(|(key, value)| (key.to_lowercase(), value.to_owned())));
        }
        Ok(Self { name, settings })
    }

    pub fn region(&self, needs: &Needs) -> String {
        let set = needs.variable("AWS_REGION").or_else(|| needs.variable("AWS_DEFAULT_REGION"));
        set.or_else(|| self.settings.get("region").cloned()).unwrap_or("us-east-1".to_owned())
    }

    /// Gives the sandbox the credentials that the AWS libraries would choose outside, and says
    /// which.
    pub fn provide(&self, needs: &mut Needs) -> String {
        let name = &self.name;
        needs.set("AWS_REGION", self.region(needs));
        // Its libraries would ask the machine's metadata service, which would taint.
        needs.set("AWS_EC2_METADATA_DISABLED", "true");
        if let Some(key) = needs.first_set(&["AWS_BEARER_TOKEN_BEDROCK", "AWS_ACCESS_KEY_ID"]) {
            needs.pass(if AWS_KEYS.contains(&key) {
                &AWS_KEYS
            } else {
                std::slice::from_ref(&key)
            });
            return key.to_owned();
        }
        let is_direct = !self.settings.contains_key("role_arn");
        let own = |key: &str| self.settings.get(key).filter(|_| is_direct);
        let source = if own("aws_access_key_id").is_some() {
            let keys = AWS_KEYS.map(str::to_lowercase).into_iter();
            keys.filter_map(|key| Some(format!("{key} = {}\n", own(&key)?))).collect()
        } else {
            // Single sign-on and roles need the user's cached tokens, so they are resolved outside.
            let export = ["aws", "configure", "export-credentials", "--format", "process"];
            let profile = ["--profile", name].into_iter().filter(|_| name != "default");
            let helper = match own("credential_process") {
                Some(line) => needs.shell_helper("aws-credentials", line),
                None => needs.helper("aws-credentials", export.into_iter().chain(profile)),
            };
            format!("credential_process = {helper}\n")
        };
        let section = if name == "default" { name.clone() } else { format!("profile {name}") };
        needs.write(".aws/config", format!("[{section}]\n{source}"));
        needs.set("AWS_PROFILE", name);
        format!("the AWS profile {name}")
    }
}

pub fn bedrock_hosts(region: &str) -> [String; 2] {
    ["bedrock-runtime", "bedrock"].map(|service| format!("{service}.{region}.amazonaws.com"))
}

pub fn vertex_host(region: &str) -> String {
    match region {
        "global" => "aiplatform.googleapis.com".to_owned(),
        "us" | "eu" => format!("aiplatform.{region}.rep.googleapis.com"),
        _ => format!("{region}-aiplatform.googleapis.com"),
    }
}

/// Gives the sandbox Google's application default credentials, and says which those are.
pub fn provide_google(needs: &mut Needs) -> Result<String> {
    needs.pass(&["GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_QUOTA_PROJECT", "GCLOUD_PROJECT"]);
    // Its libraries would ask the machine's metadata service, which would taint.
    needs.set("METADATA_SERVER_DETECTION", "none");
    let usual = users_path("CLOUDSDK_CONFIG", ".config/gcloud");
    let usual = usual.join("application_default_credentials.json");
    let file = needs.variable(GOOGLE_CREDENTIALS).map_or(usual, Into::into);
    if !file.is_file() {
        needs.leave_out(
            format!("Google's credentials, since {} does not exist", file.display()),
            "run `gcloud auth application-default login`",
        );
        return Ok("no credentials".to_owned());
    }
    let credentials = read_json(&file)?;
    needs.reach("oauth2.googleapis.com");
    let exchanges = ["token_uri", "token_url", "service_account_impersonation_url"];
    exchanges.iter().filter_map(|key| string(&credentials, &[key])).for_each(|it| needs.reach(it));
    let subject = get(&credentials, &["credential_source", "file"]).as_str();
    needs.read_only.extend([file.clone()].into_iter().chain(subject.map(Into::into)));
    needs.set(GOOGLE_CREDENTIALS, &file);
    Ok(file.display().to_string())
}

/// Gives the sandbox a Microsoft Entra identity for Azure's models, and says which.
pub fn provide_entra(needs: &mut Needs) -> String {
    if needs.variable("AZURE_CLIENT_SECRET").is_some() {
        needs.pass(&AZURE_PRINCIPAL);
        needs.reach_either("AZURE_AUTHORITY_HOST", "login.microsoftonline.com");
        needs.set("AZURE_TOKEN_CREDENTIALS", "prod");
        return "a service principal".to_owned();
    }
    if !has_program("az") {
        needs.leave_out(
            "Azure's credentials, since `az` is not installed",
            "install it, or set an API key",
        );
    }
    // Whatever `az` is asked inside, it prints a token for the models and nothing else.
    let token =
        "az account get-access-token --output json --resource https://cognitiveservices.azure.com";
    needs.helper("az", token.split(' '));
    // Its libraries would ask the machine's metadata service first, which would taint.
    needs.set("AZURE_TOKEN_CREDENTIALS", "dev");
    "the sign-in of `az`".to_owned()
}
