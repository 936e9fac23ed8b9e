//! Differences by lines.

use std::ops::Range;

use crate::Engine;

const CONTEXT_LINES: usize = 3;
const LINES_NAMED_MAX: usize = 200;
const NAMES_MAX: usize = 6;
/// Up to so many lines of two texts together, every engine compares them alike.
const SHORT_LINES_MAX: usize = 20_000;

/// Lines of the old text, and the lines of the new text that replace them.
pub(crate) struct Hunk {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

pub(crate) fn is_binary(bytes: &[u8]) -> bool {
    bytes.contains(&0)
}

/// Each line with its ending.
pub(crate) fn lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|byte| *byte == b'\n').collect()
}

pub(crate) fn hunks(engine: Engine, old: &[&[u8]], new: &[&[u8]]) -> Vec<Hunk> {
    macro_rules! by {
        ($library:ident) => {{
            let mut input = $library::InternedInput::default();
            input.update_before(old.iter().copied());
            input.update_after(new.iter().copied());
            // The histogram algorithm recurses once for each common run, without a bound.
            let mut diff = $library::Diff::compute($library::Algorithm::Myers, &input);
            diff.postprocess_lines(&input);
            let widen = |range: Range<u32>| range.start as usize..range.end as usize;
            diff.hunks().map(|it| Hunk { old: widen(it.before), new: widen(it.after) }).collect()
        }};
    }
    // imara-diff takes the square of the time where all lines recur, as in a table of numbers. Its
    // fork does not, but gives other hunks.
    if engine == Engine::V1 || old.len() + new.len() <= SHORT_LINES_MAX {
        by!(imara_diff)
    } else {
        by!(gix_imara_diff)
    }
}

/// The hunks of a unified diff, for display; `None` if either side is binary.
pub fn unified_diff(old: &[u8], new: &[u8]) -> Option<String> {
    headed_diff(old, new, |_| String::new())
}

/// The same, with the symbols that each hunk touches after its `@@`.
pub fn diff_by_symbol(path: &str, old: &[u8], new: &[u8]) -> Option<String> {
    let [old_symbols, new_symbols] = [old, new].map(|bytes| crate::symbols(path, bytes));
    headed_diff(old, new, |group| {
        let mut names: Vec<&str> = Vec::new();
        let sides =
            group.iter().flat_map(|hunk| [(&old_symbols, &hunk.old), (&new_symbols, &hunk.new)]);
        for (symbols, lines) in sides {
            for line in lines.clone().take(LINES_NAMED_MAX) {
                let around = symbols.iter().filter(|it| {
                    it.first_line <= line + 1 && line < it.last_line && !it.name.starts_with('<')
                });
                let innermost = around.min_by_key(|it| it.last_line - it.first_line);
                names.extend(
                    innermost.map(|it| it.name.as_str()).filter(|name| !names.contains(name)),
                );
            }
        }
        names.iter().take(NAMES_MAX).map(|name| format!(" {name}")).collect::<Vec<_>>().join(",")
    })
}

fn headed_diff(old: &[u8], new: &[u8], heading: impl Fn(&[Hunk]) -> String) -> Option<String> {
    if is_binary(old) || is_binary(new) {
        return None;
    }
    let (old, new) = (lines(old), lines(new));
    let mut output = String::new();
    let are_close = |left: &Hunk, right: &Hunk| right.old.start - left.old.end <= 2 * CONTEXT_LINES;
    for group in hunks(Engine::V2, &old, &new).chunk_by(are_close) {
        let (first, last) = (group.first()?, group.last()?);
        let before = first.old.start.min(CONTEXT_LINES);
        let after = (old.len() - last.old.end).min(CONTEXT_LINES);
        output += &format!(
            "@@ -{} +{} @@{}\n",
            position(first.old.start - before..last.old.end + after),
            position(first.new.start - before..last.new.end + after),
            heading(group),
        );
        let mut shown = first.old.start - before;
        for hunk in group {
            show(&mut output, ' ', old.get(shown..hunk.old.start)?);
            show(&mut output, '-', old.get(hunk.old.clone())?);
            show(&mut output, '+', new.get(hunk.new.clone())?);
            shown = hunk.old.end;
        }
        show(&mut output, ' ', old.get(shown..shown + after)?);
    }
    Some(output)
}

fn position(lines: Range<usize>) -> String {
    match lines.len() {
        0 => format!("{},0", lines.start),
        1 => lines.end.to_string(),
        count => format!("{},{count}", lines.start + 1),
    }
}

fn show(output: &mut String, sign: char, lines: &[&[u8]]) {
    for line in lines {
        output.push(sign);
        output.push_str(&String::from_utf8_lossy(line));
        if !line.ends_with(b"\n") {
            output.push_str("\n\\ No newline at end of file\n");
        }
    }
}
