//! "Concerns" and "Critical paths".

use super::Case;
use crate::reasons::Findings;
use crate::record::Concerns;
use crate::values::{Format, Path};

impl Case<'_> {
    pub(super) fn is_critical(&self, path: &Path, concerns: &Concerns) -> bool {
        let settings = self.settings;
        if self.format < Format::Two {
            return settings.critical.guards(path);
        }
        settings.harness_settings.guards(path)
            || settings.test_settings.guards(path)
            || concerns.check_files.contains(path)
            || (!concerns.descriptions.contains(path) && settings.critical.guards(path))
            || settings.custom_critical.guards(path)
    }

    /// Facts of format 1 have no concerns, so this finds nothing there.
    pub(super) fn check_concerns(&self, concerns: &Concerns, found: &mut Findings) {
        let settings = self.settings;
        let mut escalate = |reason: String| found.escalate(reason, settings.change_approvals);
        for path in &concerns.check_files {
            escalate(format!("critical_path:{path}"));
        }
        if settings.escalates_weakened_tests {
            for test in &concerns.tests_weakened {
                escalate(format!("test_weakened:{test}"));
            }
        }
        for secret in &concerns.secrets {
            if !settings.secret_fixtures.contains(&secret.path) {
                escalate(format!("secret_added:{secret}"));
            }
        }
    }
}
