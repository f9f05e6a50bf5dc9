//! The TOML file that lists the passes.

use std::{collections::BTreeMap, fmt, ops::Range};

use sass_common::{Diagnostic, NameGlobs, SmGlobs, Source, closest};
use serde::{Deserialize, de::IntoDeserializer};
use toml::{
    Spanned, Value,
    de::{DeTable, ValueDeserializer},
};

const VERSION: u32 = 1;
pub const NO_TABLE: &str = "expected a value or a list of values";
/// The keys of a `[[pass]]` that are not the pass's own.
pub const COMMON_KEYS: [&str; 4] = ["name", "sm", "fn", "mode"];

/// One `[[pass]]`.
#[derive(Debug)]
pub struct Entry {
    pub name: Spanned<String>,
    pub targets: SmGlobs,
    pub functions: NameGlobs,
    pub is_applying: bool,
    pub options: BTreeMap<String, Setting>,
}

/// The value of one key, as a list of texts.
#[derive(Debug)]
pub struct Setting {
    pub key: Range<usize>,
    pub value: Range<usize>,
    pub items: Vec<String>,
    /// Whether it is a table, which has no items.
    pub is_table: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    pass: Vec<Spanned<BTreeMap<Spanned<String>, Spanned<Value>>>>,
}

pub fn parse(source: &Source) -> Result<Vec<Entry>, Diagnostic> {
    let passes = source.toml::<File>("configs", VERSION)?.pass;
    if passes.is_empty() {
        return Err(source.error(0..0, "there is no [[pass]] in this config"));
    }
    passes.into_iter().map(|table| entry(source, table.span(), table.into_inner())).collect()
}

fn entry(
    source: &Source,
    span: Range<usize>,
    table: BTreeMap<Spanned<String>, Spanned<Value>>,
) -> Result<Entry, Diagnostic> {
    let mut options = BTreeMap::new();
    for (key, value) in table {
        let is_table = value.get_ref().is_table() && !COMMON_KEYS.contains(&key.get_ref().as_str());
        let items = if is_table { Some(Vec::new()) } else { texts(value.get_ref()) };
        let items = items.ok_or_else(|| source.error(value.span(), NO_TABLE))?;
        options.insert(
            key.get_ref().clone(),
            Setting { key: key.span(), value: value.span(), items, is_table },
        );
    }
    let [name, targets, functions, mode] = COMMON_KEYS.map(|key| options.remove(key));
    let name = match name {
        Some(Setting { value, items, .. }) if items.len() == 1 => {
            Spanned::new(value, items.concat())
        }
        Some(Setting { value, .. }) => {
            return Err(source.error(value, "expected the name of one pass"));
        }
        None => {
            let misspelt = closest("name", options.keys().map(String::as_str));
            let span = misspelt.map_or(span, |key| options[key].key.clone());
            return Err(source.error(span, "this [[pass]] has no `name`"));
        }
    };
    let is_applying = match &mode {
        Some(Setting { items, .. }) if items == &["apply"] => true,
        Some(Setting { value, items, .. }) if items != &["report"] => {
            return Err(source.error(value.clone(), r#"expected "report" or "apply""#));
        }
        _ => false,
    };
    let targets = globs(source, targets, SmGlobs::new)?.unwrap_or(SmGlobs::ALL);
    let functions = globs(source, functions, NameGlobs::new)?.unwrap_or(NameGlobs::ALL);
    Ok(Entry { name, targets, functions, is_applying, options })
}

/// The value of `setting` as it is spelt, with its spans.
pub fn value_of<'a>(
    source: &'a Source,
    setting: &Setting,
) -> Result<ValueDeserializer<'a>, Diagnostic> {
    let find = || {
        let file = DeTable::parse(&source.text).ok()?;
        let passes = file.get_ref().get("pass")?.get_ref().as_array()?.iter();
        let mut options = passes.filter_map(|it| it.get_ref().as_table()).flat_map(|it| it.iter());
        Some(options.find(|(key, _)| key.span() == setting.key)?.1.clone().into_deserializer())
    };
    find().ok_or_else(|| source.error(setting.key.clone(), "this option cannot be read"))
}

fn globs<T, E: fmt::Display>(
    source: &Source,
    setting: Option<Setting>,
    compile: fn(&[String]) -> Result<T, E>,
) -> Result<Option<T>, Diagnostic> {
    setting.map(|it| compile(&it.items).map_err(|cause| source.error(it.value, cause))).transpose()
}

fn texts(value: &Value) -> Option<Vec<String>> {
    let text = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Array(_) | Value::Table(_) => None,
        other => Some(other.to_string()),
    };
    match value {
        Value::Array(items) => items.iter().map(text).collect(),
        lone => Some(vec![text(lone)?]),
    }
}

/// Names what `typed` should have been, or else all that it could be.
pub fn suggest(typed: &str, known: &[&str]) -> String {
    match closest(typed, known.iter().copied()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("expected one of {}", known.join(", ")),
    }
}
