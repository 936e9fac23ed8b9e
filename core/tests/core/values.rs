//! Paths, symbols, lines and reasons survive being spelled, whatever they hold.

use lonca_core::*;
use proptest::prelude::*;

use crate::model::seeded;

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn any_path_comes_back_and_is_printable(bytes in prop::collection::vec(prop_oneof![any::<u8>(), Just(b'%'), Just(b'#'), Just(b'4')], 1..12)) {
        let path = RepoPath::from_bytes(&bytes);
        prop_assert_eq!(path.to_bytes(), bytes);
        let symbol = SymbolId::new(path, "A.run(int)");
        prop_assert_eq!(printable(&symbol.to_string()), symbol.to_string());
        prop_assert_eq!(symbol.to_string().parse(), Ok(symbol));
    }

    #[test]
    fn all_that_overlaps_a_symbol_is_its_kin(names in prop::collection::btree_set("<file>|([ab](\\([kl]\\))?\\.){0,2}[ab]-?(\\([kl]\\))?", 1..40)) {
        let symbols: std::collections::BTreeSet<_> = names.iter().map(|name| SymbolId::new("x".parse().unwrap(), name)).collect();
        for symbol in &symbols {
            let kin: Vec<_> = symbol.kin_in(&symbols).collect();
            prop_assert!(symbols.iter().filter(|it| it.overlaps(symbol)).all(|it| kin.contains(&it)), "{}", symbol);
        }
    }

    #[test]
    fn any_text_flattens_to_a_line(text in "(.|[\\x00-\\x1f\u{202e}]){0,600}") {
        let line = Line::flatten(&text);
        prop_assert_eq!(line.as_str().parse(), Ok(line));
    }

    #[test]
    fn a_holding_keeps_its_spelling(path in "(a|:|#|:ses_0000000000000000:){1,5}", intent in "(a|:|#|:ses_0000000000000000:){0,5}") {
        let symbol = SymbolId::new(path.parse().unwrap(), "f");
        let spelled = Reason::LeaseHeld(Holding { symbol, session: SessionId([1; 8]), intent: intent.parse().unwrap() }).to_string();
        prop_assert_eq!(spelled.parse::<Reason>().unwrap().to_string(), spelled);
    }
}
