//! Lines of text in columns.

use std::{fmt, iter};

use sass_common::{demangle, printable};

/// The most characters of a function's name in a table. Templates run to thousands.
const LONGEST_NAME: usize = 120;

/// Writes `rows` with each cell padded to its column. `alignment` has a `<` or a `>` for each column.
/// A column with nothing in it takes no room.
pub fn write<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    alignment: &str,
    rows: impl IntoIterator<Item = [String; N]>,
) -> fmt::Result {
    let rows: Vec<_> =
        rows.into_iter().map(|row| row.map(|it| printable(&it).into_owned())).collect();
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    for row in &rows {
        let mut line = String::new();
        for ((cell, width), side) in
            row.iter().zip(widths).zip(alignment.chars()).filter(|it| it.0.1 > 0)
        {
            let padding = " ".repeat(width - cell.chars().count());
            line.extend(if side == '<' { ["  ", cell, &padding] } else { ["  ", &padding, cell] });
        }
        writeln!(f, "{}", line.trim_end())?;
    }
    Ok(())
}

/// As [`write`], under a row of `headings`.
pub fn write_table<const N: usize>(
    f: &mut fmt::Formatter<'_>,
    alignment: &str,
    headings: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> fmt::Result {
    write(f, alignment, iter::once(headings.map(String::from)).chain(rows))
}

/// What a table calls the function with this symbol.
pub fn short_name(symbol: &str) -> String {
    let name = demangle(symbol);
    let name = name.strip_prefix("void ").unwrap_or(&name);
    name.char_indices()
        .nth(LONGEST_NAME)
        .map_or_else(|| name.into(), |(end, _)| format!("{}…", &name[..end]))
}

/// `items`, with commas between them.
pub fn joined(items: impl IntoIterator<Item = impl fmt::Display>) -> String {
    Vec::from_iter(items.into_iter().map(|it| it.to_string())).join(", ")
}

/// `value`, or a question mark where it is not known.
pub fn or_unknown(value: Option<impl fmt::Display>) -> String {
    value.map_or_else(|| "?".into(), |it| it.to_string())
}
