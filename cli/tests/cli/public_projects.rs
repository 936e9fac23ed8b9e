//! `lonca init --checks` on other people's projects. `cli/tests/real public_projects` runs these.

use std::path::Path;

use crate::projects::with_own_tools;
use crate::shell::Shell;

/// A fresh clone is green with no edit of a setting, and so is an agent's change from warm caches.
fn is_green(name: &str) {
    let tools = std::env::var("LONCA_TEST_TOOLS").unwrap();
    let mut projects = include_str!("public-projects.txt").lines();
    let project = projects.find(|it| it.to_lowercase().contains(&format!("/{name} "))).unwrap();
    let source = Path::new(&tools).join(project.split_once(' ').unwrap().0);
    let shell = with_own_tools(Shell::in_checkout());
    let printed = shell.quietly(&format!(
        "cd; cp -a {} project; cd project; git switch -qC main; lonca init --checks",
        source.display()
    ));
    assert!(printed.contains("(green)"), "{printed}");
    let printed = shell.quietly(
        "cd ~/project; lonca run sh -c 'echo A note. >NOTE.txt; lonca propose -i Note --auto --wait'",
    );
    assert!(printed.contains(", green") && !printed.contains("warning: `[workspace]"), "{printed}");
    let landed = shell.quietly("git -C ~/.lonca/repos/project.git show --format= --name-only main");
    assert_eq!(landed, "NOTE.txt\n");
    let change = &shell.json("cd ~/project; lonca log --op change.propose -n 1")["entry"]["seq"];
    let runs = shell.json(&format!("cd ~/project; lonca change {change}"))["evidence"].clone();
    assert!(runs.as_array().unwrap().iter().all(|run| run["exit"] == 0), "{runs}");
    shell.audit();
}

macro_rules! projects {
    ($($name:ident)*) => {$(
        #[test]
        #[ignore = "needs a copy of the project, its tools and their registry"]
        fn $name() {
            is_green(stringify!($name));
        }
    )*};
}

projects!(pytest click tomlkit boltons express defu memoirist semver uuid cjson jsmn abbrev);

const POM: &str = "<project><modelVersion>4.0.0</modelVersion>
  <groupId>shop</groupId><artifactId>till</artifactId><version>1</version>
  <properties><maven.compiler.source>11</maven.compiler.source><maven.compiler.target>11</maven.compiler.target></properties>
  <dependencies><dependency><groupId>junit</groupId><artifactId>junit</artifactId><version>4.x</version></dependency></dependencies>
  <build><plugins><plugin><artifactId>maven-surefire-plugin</artifactId><version>2.22.3</version></plugin></plugins></build>
</project>";
const BUILD_GRADLE: &str = "apply plugin: 'java'
  repositories { maven { url 'http://mirror.test/' } }
  dependencies { testImplementation 'junit:junit:4.x' }";

/// Debian's Java libraries stand in for Maven Central. They are behind a proxy, which is the only way there.
fn a_jvm_project_is_checked_through_a_mirror_and_a_proxy(path: &str, text: &str) {
    let mut shell = with_own_tools(Shell::in_checkout());
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    shell.quietly("mkdir -p ~/proxy/http:; ln -s /usr/share/maven-repo ~/proxy/http:/mirror.test");
    let serve =
        format!("exec python3 -m http.server -b 127.0.0.1 -d ~/proxy {port} >/dev/null 2>&1");
    let mut proxy = shell.command(&serve).spawn().unwrap();
    shell.wait_until("the proxy listens", || {
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    shell.env.push(("HTTP_PROXY".into(), format!("127.0.0.1:{port}").into()));
    let mirror =
        "<mirror><id>own</id><mirrorOf>*</mirrorOf><url>http://mirror.test/</url></mirror>";
    shell.write("../.m2/settings.xml", format!("<settings><mirrors>{mirror}</mirrors></settings>"));
    shell.write(
        "src/main/java/Till.java",
        "public class Till { static int sum() { return 1 + 1; } }",
    );
    let test = "public class TillTest { @org.junit.Test public void adds() { org.junit.Assert.assertEquals(2, Till.sum()); } }";
    shell.write("src/test/java/TillTest.java", test);
    shell.write(path, text);
    let (_, printed) = shell.try_run(
        r#"git add .; git commit -qm Java; lonca init --checks
        lonca run sh -c 'sed -i "s/1 + 1/1 + 2/" src/main/java/*; lonca propose -i Break --auto --wait'; lonca change 4"#,
    );
    proxy.kill().and_then(|()| proxy.wait()).unwrap();
    assert!(
        ["(green)", "check_failed:test", "[failed: TillTest::adds", "expected:<2> but was:<3>"]
            .iter()
            .all(|it| printed.contains(it)),
        "{printed}"
    );
}

#[test]
#[ignore = "needs Debian's Maven and its plugins"]
fn maven() {
    a_jvm_project_is_checked_through_a_mirror_and_a_proxy("pom.xml", POM);
}

#[test]
#[ignore = "needs Debian's Gradle and JUnit"]
fn gradle() {
    a_jvm_project_is_checked_through_a_mirror_and_a_proxy("build.gradle", BUILD_GRADLE);
}
