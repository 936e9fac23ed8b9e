//! What the daemon says has become of a change.

use lonca_core::Seq;
use lonca_daemon::protocol::{Fate, GetChange};

use crate::{connect, perform, world};

#[test]
fn whatever_closes_a_change_is_named_also_without_the_caches() {
    let scenario = r#"
        humans = ["ayse", "bora"]
        policy = """
        permit(principal, action, resource);
        @escalate("x") forbid(principal, action == Lonca::Action::"change.propose", resource);
        @escalate("x") forbid(principal == Lonca::Human::"ayse", action, resource)
        when { action in [Lonca::Action::"change.withdraw", Lonca::Action::"human.revoke"] };
        """
        step = [
          { who = "bora", op = "human.recovery_key", key = "spare" },
          { name = "x", who = "bora", op = "change.propose", write.x = "x", outcome = "escalate" },
        ]"#;
    let approve = "who = 'ayse', op = 'approve', request = 'it'";
    for (steps, fate) in [
        (
            vec!["who = 'bora', op = 'human.recover', key = 'new', signs_with = 'spare'"],
            Fate::Revoked,
        ),
        (
            vec!["who = 'ayse', op = 'human.revoke', human = 'bora', name = 'it'", approve],
            Fate::Revoked,
        ),
        (
            vec!["who = 'ayse', op = 'change.withdraw', change = 'x', name = 'it'", approve],
            Fate::Withdrawn,
        ),
    ] {
        let mut world = world(scenario);
        steps.iter().for_each(|step| drop(perform(&mut world, step)));
        let closer = world.records().unwrap().pop();
        perform(&mut world, "who = 'ayse', op = 'freeze'");
        for _ in 0..2 {
            let call = GetChange {
                repo: world.name().clone(),
                change: Seq::new(3),
                wait: false,
                timeout_ms: None,
            };
            let change = connect(&world).call(&call).unwrap();
            assert_eq!(
                (&change.fate, change.history.last()),
                (&fate, closer.as_ref()),
                "{steps:?}"
            );
            let name = world.name().clone();
            world.restart_after(|home| std::fs::remove_file(home.index(&name)).unwrap()).unwrap();
        }
    }
}
