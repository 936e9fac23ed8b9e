// These rules are the last of three steps. They can refuse what the built-in checks let
// through, or make it wait; they cannot let through what those refuse.
// Try a change with `lonca policy check`, and see what a rule saw with `lonca explain SEQ`.

// Start from everything, and forbid what must not happen.
@id("open-by-default")
permit(principal, action, resource);

// Code that keeps being undone is a disagreement, and another attempt will not settle it.
@id("revert-loop")
@escalate("reverts")
forbid(principal is Lonca::Agent, action == Lonca::Action::"change.propose", resource)
when { context.recent_reverts >= 3 };

// A rule to start from. Without its `@escalate` it would deny instead of asking.
//
// @id("migrations-need-review")
// @escalate("database")
// forbid(
//     principal is Lonca::Agent,
//     action in [Lonca::Action::"file.add", Lonca::Action::"file.modify", Lonca::Action::"file.delete"],
//     resource
// )
// when { context.path like "migrations/*" };
