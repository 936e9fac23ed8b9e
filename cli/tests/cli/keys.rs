//! Humans' keys and the daemon's.

use crate::shell::{Shell, has_program};

#[test]
fn keys_are_rotated_recovered_and_revoked() {
    let mut shell = Shell::with_agents("solo", &[]);
    shell.run(
        r#"
        lonca human revoke ayse
        lonca human enroll twin --key ~/.config/lonca/humans/ayse.pub
        lonca human recovery-key --create --key ~/safe/recovery
        cp -R ~/.config ~/stolen; lonca human rotate
        XDG_CONFIG_HOME=~/stolen lonca freeze
        rm -r ~/.config; lonca freeze
        lonca human recover --as ayse --with ~/safe/recovery
        XDG_CONFIG_HOME=~/other lonca human keygen bora >/dev/null; lonca human enroll bora --key ~/other/lonca/humans/bora.pub
        lonca human revoke bora
        XDG_CONFIG_HOME=~/other lonca freeze
        lonca daemon rotate
        lonca daemon stop; rm ~/.lonca/keys/shop.key; lonca freeze
        lonca status | grep KEY
        lonca daemon recover
        lonca log
        "#,
    );
    shell.matches("keys");
    let switches: Vec<_> = shell.report().key_switches.into_iter().map(|it| it.op).collect();
    let humans =
        ["recovery_key", "rotate", "recover", "enroll", "revoke"].map(|it| format!("human.{it}"));
    assert_eq!(
        switches,
        [&humans[..], &["daemon.rotate".into(), "daemon.recover".into()]].concat()
    );
}

#[test]
fn an_ssh_key_signs_from_a_file_with_a_passphrase_and_from_an_agent() {
    if !has_program("ssh-keygen") {
        return;
    }
    let mut shell = Shell::in_checkout();
    shell.write("../bin/askpass", "#!/bin/sh\necho \"$PHRASE\"");
    shell.quietly("chmod +x ~/bin/askpass; ssh-keygen -q -t ed25519 -N sesame -f ~/locked; ssh-keygen -q -t ecdsa -N '' -f ~/ecdsa; ssh-keygen -q -t rsa -N '' -f ~/rsa");
    shell.run(
        r#"
        lonca human link ayse --key ~/locked.pub
        SSH_ASKPASS=askpass SSH_ASKPASS_REQUIRE=force PHRASE=sesame lonca init | head -2
        SSH_ASKPASS=askpass SSH_ASKPASS_REQUIRE=force PHRASE=wrong lonca freeze >~/said 2>&1; echo $?; tail -1 ~/said
        SSH_ASKPASS=askpass SSH_ASKPASS_REQUIRE=force PHRASE=sesame lonca human rotate --key ~/ecdsa
        mv ~/rsa ~/away; lonca human rotate --key ~/rsa.pub
        ssh-agent sh -c 'ssh-add -q ~/away; lonca freeze -m "by the agent"'
        lonca unfreeze 2>&1 | tail -1
        "#,
    );
    shell.matches("ssh_keys");
}
