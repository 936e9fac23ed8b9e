//! Which hosts and addresses the proxy admits. Nothing here connects anywhere.

use lonca_core::policy::HostPattern;
use lonca_daemon::sandbox::{Admission, is_public};

#[test]
fn only_the_internet_is_public() {
    let private = "127.0.0.1 127.9.9.9 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.169.254 100.64.0.1 \
                   224.0.0.1 255.255.255.255 :: ::1 fe80::1 fd00::1 ff02::1 ::ffff:127.0.0.1 \
                   64:ff9b::10.0.0.1 2002:c0a8:101::";
    for address in private.split(' ') {
        assert!(!is_public(address.parse().unwrap()), "{address}");
    }
    for address in ["8.8.8.8", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8"] {
        assert!(is_public(address.parse().unwrap()), "{address}");
    }
}

#[test]
fn a_pattern_admits_its_hosts_and_no_look_alike() {
    let list: [HostPattern; 3] =
        ["Example.com", "*.cdn.test", "git.test:22"].map(|it| it.parse().unwrap());
    let by = |host, port| Admission::by(&list, host, port);
    assert_eq!(
        [by("example.com", 443), by("git.test", 22)],
        [const { Some(Admission::Listed) }; 2]
    );
    assert_eq!(by("a.cdn.test", 80), Some(Admission::Public));
    for (host, port) in
        [("example.com", 22), ("a.example.com", 443), ("evilcdn.test", 443), ("git.test", 443)]
    {
        assert_eq!(by(host, port), None, "{host}:{port}");
    }
    assert!("https://example.com".parse::<HostPattern>().is_err());
}
