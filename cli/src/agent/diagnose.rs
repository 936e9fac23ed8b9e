//! Tells an agent's own failure from one of its model or its sign-in.

use lonca_core::Ending;
use regex::RegexBuilder;

use super::runs::Trouble;

/// `EX_TEMPFAIL` and `EX_NOPERM` of `sysexits.h`, by which any command can say so exactly.
const UNAVAILABLE_STATUS: i32 = 75;
const SIGNED_OUT_STATUS: i32 = 77;
/// An earlier line is more likely the project's than the agent's.
const LAST_LINES: usize = 3;

const SIGNED_OUT: &str = r"run /login|not (logged|signed) in|(log|sign) in again|failed to authenticate
|(invalid|incorrect|missing) (x-)?api.key|api key not valid|authentication.(error|failed)|no authentication
|(oauth|refresh|access) token.*(expired|revoked|refreshed)|(error:?|status:?|api error.*) \(?401\b|credit balance is too low";
const UNAVAILABLE: &str = r"rate.limit(ed|.error|.exceeded| reached|s? hit)|\brate limit\b|too many requests
|usage limit|hit your .*limit|quota exceeded|resource.exhausted|\boverloaded|high demand|at capacity
|(error:?|status:?|http|code:?|api error.*) \(?(429|500|502|503|504|529)\b|service unavailable|bad gateway
|connection error|unable to connect to api|request timed out|stream disconnected|fetch failed";

/// What went wrong with an agent that ended by itself. `error` is its harness's own word for it.
pub fn diagnose(status: i32, error: Option<String>, output: String) -> Option<Trouble> {
    if status == 0 && error.is_none() {
        return None;
    }
    let lines = output.lines().rev().filter(|line| !line.trim().is_empty()).take(LAST_LINES);
    let said = error.unwrap_or_else(|| lines.collect::<Vec<_>>().join("\n"));
    let says = |pattern: &str| {
        let pattern = RegexBuilder::new(&pattern.replace('\n', "")).case_insensitive(true).build();
        pattern.is_ok_and(|pattern| pattern.is_match(&said))
    };
    let (ending, detail) = match status {
        // A signal is nothing that the agent has said.
        129..=192 => (Ending::Crashed, format!("was killed by signal {}", status - 128)),
        _ if status == SIGNED_OUT_STATUS || says(SIGNED_OUT) => {
            (Ending::SignedOut, "is not signed in".to_owned())
        }
        _ if status == UNAVAILABLE_STATUS || says(UNAVAILABLE) => {
            (Ending::Unavailable, "met a rate limit or an outage".to_owned())
        }
        0 => (Ending::Crashed, "reported an error".to_owned()),
        _ => (Ending::Crashed, format!("exited with {status}")),
    };
    Some(Trouble { output, ..Trouble::new(ending, detail) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn last_words_tell_whose_failure_it_is() {
        for (output, expected) in [
            ("API error 429", Ending::Unavailable),
            ("API Error: 529 {\"type\":\"overloaded_error\"}", Ending::Unavailable),
            ("API Error: Request rejected (429) · No.", Ending::Unavailable),
            ("You've hit your limit · resets 2am (Europe/Berlin)", Ending::Unavailable),
            ("exceeded retry limit, last status: 429 Too Many Requests", Ending::Unavailable),
            ("Invalid API key · Please run /login", Ending::SignedOut),
            ("unexpected status 401 Unauthorized", Ending::SignedOut),
            ("FAILED tests/test_api.py::test_rate_limit - line 429", Ending::Crashed),
            ("rate limit reached\nretrying\nit worked\nTraceback\nKeyError", Ending::Crashed),
        ] {
            assert_eq!(diagnose(1, None, output.to_owned()).unwrap().ending, expected, "{output}");
        }
        assert!(diagnose(0, None, "API error 429".to_owned()).is_none());
    }
}
