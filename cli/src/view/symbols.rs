//! A file's symbols.

use lonca_core::SymbolId;
use serde_json::json;

use crate::base::rendered::Rendered;

pub struct ListedSymbol {
    pub id: SymbolId,
    pub symbol: lonca_symbols::Symbol,
}

pub fn render(symbols: &[ListedSymbol]) -> Rendered {
    let (mut values, mut text) = (Vec::new(), String::new());
    for ListedSymbol { id, symbol } in symbols {
        let (kind, first, last) = (symbol.kind, symbol.first_line, symbol.last_line);
        text += &format!("{:>11}  {kind:<10} {id}\n", format!("{first}-{last}"));
        values.push(json!({ "id": id, "kind": kind, "first_line": first, "last_line": last }));
    }
    Rendered::new(values, text)
}
