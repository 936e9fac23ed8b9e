// These rules are the last of three steps. A request that no `permit` matches is denied,
// so an action that a later Lonca adds stays closed to agents until it is listed here.

// Keep this one: a policy that denies humans `policy.update` cannot be changed back.
@id("humans-may-ask")
permit(principal is Lonca::Human, action, resource);

// Agents lease, change files and tidy up after themselves. They start no sub-agents.
@id("agents-work")
permit(
    principal is Lonca::Agent,
    action in [
        Lonca::Action::"lease.acquire",
        Lonca::Action::"lease.release",
        Lonca::Action::"lease.renew",
        Lonca::Action::"lease.interest",
        Lonca::Action::"negotiate",
        Lonca::Action::"change.propose",
        Lonca::Action::"change.withdraw",
        Lonca::Action::"file.add",
        Lonca::Action::"file.modify",
        Lonca::Action::"file.delete",
        Lonca::Action::"cap.revoke",
        Lonca::Action::"session.end"
    ],
    resource
);

// An agent outside Lonca's sandbox can fake what its hooks report.
@id("sandboxed-or-reviewed")
@escalate("observation")
forbid(principal is Lonca::Agent, action == Lonca::Action::"change.propose", resource)
when { context.observation != "isolated" };

// Tests say little about a change this large.
@id("large-changes-are-reviewed")
@escalate("size")
forbid(principal is Lonca::Agent, action == Lonca::Action::"change.propose", resource)
when { context.files > 50 || context.lines > 2000 };

// Code that keeps being undone is a disagreement, and another attempt will not settle it.
@id("revert-loop")
@escalate("reverts")
forbid(principal is Lonca::Agent, action == Lonca::Action::"change.propose", resource)
when { context.recent_reverts >= 3 };
