//! Carries the user's comments from one text of the lock to the next.
//!
//! A comment stays with its line, or else with its row. If the row is gone, the comment moves to the top.

use std::collections::{BTreeMap, BTreeSet};

use toml_parser::lexer::TokenKind;

#[derive(Default)]
struct Line<'a> {
    code: &'a str,
    /// The code without spaces and quotes, which people and editors change.
    plain: String,
    above: Vec<&'a str>,
    beside: Vec<&'a str>,
}

/// `new` has no comments. `is_generated` recognises those of `old` that are not the user's.
pub fn carry_over(old: &str, new: &str, is_generated: impl Fn(&str) -> bool) -> String {
    let (mut old_lines, at_end) = commented_lines(old);
    old_lines.iter_mut().for_each(|line| line.above.retain(|comment| !is_generated(comment)));
    let mut new_lines: Vec<_> = new.lines().map(Line::of).collect();
    let mut times: BTreeMap<[&str; 2], usize> = BTreeMap::new();
    for row in old_lines.chunk_by(|_, next| !next.starts_row()) {
        let lines: BTreeSet<_> = row.iter().map(|line| [row[0].plain.as_str(), &line.plain]).collect();
        lines.into_iter().for_each(|line| *times.entry(line).or_default() += 1);
    }
    let mut new_rows: Vec<_> = new_lines.chunk_by_mut(|_, next| !next.starts_row()).collect();
    let mut homeless = Vec::new();
    for row in old_lines.chunk_by(|_, next| !next.starts_row()).filter(|row| row.iter().any(Line::has_comments)) {
        let Some(best) = likest(row, &new_rows, &times) else {
            homeless.extend(row.iter().flat_map(|line| line.above.iter().chain(&line.beside)));
            continue;
        };
        let target = &mut new_rows[best];
        // A row may hold several tables with the same keys, so the search starts at the line's own table.
        let mut table = 0;
        for line in row {
            let find = |is_same: &dyn Fn(&Line) -> bool| (table..target.len()).find(|index| is_same(&target[*index]));
            let is_header = line.code.starts_with('[');
            let found = find(&|other| other.plain == line.plain)
                .or_else(|| find(&|other| !is_header && other.key() == line.key()));
            let index = found.unwrap_or(table);
            table = if is_header { index } else { table };
            target[index].above.extend(&line.above);
            if found.is_some() && target[index].beside.is_empty() {
                &mut target[index].beside
            } else {
                &mut target[index].above
            }
            .extend(&line.beside);
        }
    }
    let text = |line: &Line| {
        let beside = line.beside.iter().map(|comment| format!("  {comment}"));
        let above = line.above.iter().map(|comment| format!("{comment}\n"));
        above.chain([line.code.to_owned()]).chain(beside).chain(["\n".into()]).collect::<String>()
    };
    let alone = |comment: &&str| format!("{comment}\n");
    let at_end = at_end.iter().filter(|comment| !is_generated(comment));
    homeless.into_iter().map(alone).chain(new_lines.iter().map(text)).chain(at_end.map(alone)).collect()
}

/// The new row that has most of what only this old row had, such as a file's name, or else all of its lines.
/// `times` says in how many old rows of each table each line is.
fn likest(old: &[Line], rows: &[&mut [Line]], times: &BTreeMap<[&str; 2], usize>) -> Option<usize> {
    if !old[0].starts_row() {
        return Some(0);
    }
    let score = |(index, row): (usize, &&mut [Line])| {
        let shared: Vec<_> = old[1..].iter().filter(|line| row.iter().any(|other| other.plain == line.plain)).collect();
        let distinctive = shared.iter().filter(|line| times[&[old[0].plain.as_str(), &line.plain]] == 1).count();
        let difference = std::cmp::Reverse(row.len() - shared.len().min(row.len()));
        (distinctive > 0 || shared.len() + 1 == old.len()).then_some((distinctive, shared.len(), difference, index))
    };
    let same_table = rows.iter().enumerate().filter(|(_, row)| row[0].plain == old[0].plain);
    same_table.filter_map(score).max().map(|(.., index)| index)
}

/// Each line that has code, and the comments after the last one.
fn commented_lines(text: &str) -> (Vec<Line<'_>>, Vec<&str>) {
    let (mut lines, mut above) = (Vec::new(), Vec::new());
    let (mut code, mut comment): (Option<std::ops::Range<usize>>, _) = (None, None);
    for token in toml_parser::Source::new(text).lex() {
        let span = token.span().start()..token.span().end();
        match token.kind() {
            TokenKind::Whitespace => {}
            TokenKind::Comment => comment = Some(text[span].trim_end()),
            TokenKind::Newline | TokenKind::Eof => match code.take() {
                Some(code) => {
                    let beside = Vec::from_iter(comment.take());
                    lines.push(Line { above: std::mem::take(&mut above), beside, ..Line::of(&text[code]) });
                }
                None => above.extend(comment.take()),
            },
            _ => code = Some(code.map_or(span.start, |code| code.start)..span.end),
        }
    }
    (lines, above)
}

impl<'a> Line<'a> {
    fn of(code: &'a str) -> Self {
        Self { code, plain: code.replace([' ', '\t', '"', '\''], ""), ..Self::default() }
    }

    /// `[[set]]` does, and `[[set.override]]` belongs to its set.
    fn starts_row(&self) -> bool {
        self.plain.starts_with("[[") && !self.plain.contains('.')
    }

    fn key(&self) -> Option<&str> {
        self.plain.split('=').next()
    }

    fn has_comments(&self) -> bool {
        !(self.above.is_empty() && self.beside.is_empty())
    }
}
