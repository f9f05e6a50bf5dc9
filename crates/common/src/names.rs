//! Names and numbers as people should see them.

use std::borrow::Cow;

use cpp_demangle::{DemangleOptions, Symbol};

/// Substitutions let a short symbol expand exponentially, so longer results stay mangled.
const LONGEST_DEMANGLED: usize = 1 << 16;

struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.0.push_str(text);
        if self.0.len() > LONGEST_DEMANGLED { Err(std::fmt::Error) } else { Ok(()) }
    }
}

/// In relocatable code nvcc calls a `static` function `__nv_static_<length>_<module>_<symbol>`.
fn without_module(symbol: &str) -> Option<&str> {
    let (length, rest) = symbol.strip_prefix("__nv_static_")?.split_once('_')?;
    rest.get(length.parse().ok()?..)?.strip_prefix('_').filter(|own| !own.is_empty())
}

fn demangle_with<'a>(symbol: &'a str, options: &DemangleOptions) -> Cow<'a, str> {
    let symbol = without_module(symbol).unwrap_or(symbol);
    let mut text = Bounded(String::new());
    // Without the prefix, a kernel named `f` would read as the type `float`.
    let demangled = symbol.starts_with("_Z")
        && Symbol::new(symbol).is_ok_and(|it| it.structured_demangle(&mut text, options).is_ok());
    if demangled { text.0.into() } else { symbol.into() }
}

/// The C++ signature that `symbol` stands for, or `symbol` itself where it is not mangled.
pub fn demangle(symbol: &str) -> Cow<'_, str> {
    demangle_with(symbol, &DemangleOptions::new())
}

/// As [`demangle`], without parameters and return type.
pub(crate) fn qualified_name(symbol: &str) -> Cow<'_, str> {
    demangle_with(symbol, &DemangleOptions::new().no_params().no_return_type())
}

/// As [`demangle`], without the hashes of its source file that nvcc puts into the name of what is
/// private to that file. So it is the same in each build.
pub fn stable_name(symbol: &str) -> String {
    const PRIVATE: &str = "_INTERNAL_";
    let demangled = demangle(symbol);
    let mut parts = demangled.split(PRIVATE);
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |name, part| {
        let rest = part.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
        name + PRIVATE + if rest.starts_with("::") { rest } else { part }
    })
}

/// What the variants of a kernel have in common, with `*` for the rest: the name of a template, or
/// the words of a generated name that come before its sizes and types.
pub fn family(symbol: &str) -> String {
    let (mut family, mut depth) = (String::new(), 0_usize);
    for c in qualified_name(symbol).chars() {
        match c {
            '<' if depth == 0 => family.push_str("<*>"),
            _ if depth == 0 => family.push(c),
            _ => {}
        }
        depth = (depth + usize::from(c == '<')).saturating_sub(usize::from(c == '>'));
    }
    if family.contains(['<', ':']) {
        return family;
    }
    let has_digit =
        |rest: &str| rest.split('_').next().is_some_and(|it| it.contains(char::is_numeric));
    let words = family.match_indices('_').map(|(at, _)| at + 1);
    let end = words.skip(1).find(|&start| has_digit(&family[start..]));
    end.map_or_else(|| family.clone(), |end| format!("{}*", &family[..end]))
}

/// A number of bytes in the largest binary unit that it fills, as in `1.5 MiB`.
pub fn byte_size(bytes: u64) -> String {
    match (bytes.max(1).ilog2() / 10).min(4) as usize {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB"][power - 1];
            format!("{:.1} {unit}", bytes as f64 / (1_u64 << (10 * power)) as f64)
        }
    }
}

/// `text` with escapes in place of the characters that would steer a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(steers) {
        return text.into();
    }
    text.chars()
        .map(|c| if steers(c) { c.escape_default().collect() } else { c.to_string() })
        .collect()
}

/// A number and a regular noun that agrees with it, as in `1 match` and `2 matches`.
pub fn counted(count: usize, noun: &str) -> String {
    let ending = match count {
        1 => "",
        _ if noun.ends_with("ch") => "es",
        _ => "s",
    };
    format!("{count} {noun}{ending}")
}

/// The candidate that `typed` is most likely a misspelling of.
pub fn closest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    candidates
        .into_iter()
        .map(|candidate| (strsim::damerau_levenshtein(typed, candidate), candidate))
        .filter(|(distance, candidate)| *distance <= candidate.len().div_ceil(3))
        .min()
        .map(|(_, candidate)| candidate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mangled_names_are_demangled() {
        assert_eq!(demangle("_Z4stepPfi"), "step(float*, int)");
        assert_eq!(demangle("f"), "f");
        assert_eq!(demangle("_Zbroken"), "_Zbroken");
    }

    #[test]
    fn a_static_function_loses_the_name_of_its_module() {
        let module = "__nv_static_31__0957b50d_10_statics_cu__Z2goPi_";
        assert_eq!(demangle(&format!("{module}_Z6hiddenPi")), "hidden(int*)");
        assert_eq!(demangle(&format!("{module}plain")), "plain");
        for odd in [module, "__nv_static_99__Z1fv", "__nv_static_x__Z1fv"] {
            assert_eq!(demangle(odd), odd);
        }
    }

    #[test]
    fn a_stable_name_has_no_hash_of_its_file() {
        assert_eq!(stable_name("_ZN25_INTERNAL_0957b50d_4_a_cu5tableE"), "_INTERNAL_::table");
        assert_eq!(stable_name("my_INTERNAL_count"), "my_INTERNAL_count");
    }

    #[test]
    fn variants_of_a_kernel_share_a_family() {
        assert_eq!(family("_ZN2at4fillILi4ENS_3BoxIfEEEEvPf"), "at::fill<*>");
        assert_eq!(family("ampere_sgemm_128x64_nn"), "ampere_sgemm_*");
        assert_eq!(family("conv_2d"), "conv_2d");
    }

    #[test]
    fn sizes_take_the_largest_unit() {
        assert_eq!(
            [0, 1023, 1536, 3 << 30].map(byte_size),
            ["0 B", "1023 B", "1.5 KiB", "3.0 GiB"]
        );
    }

    #[test]
    fn control_codes_become_escapes() {
        assert_eq!(printable("a\x1b[2J\nb\u{202e}é"), "a\\u{1b}[2J\\nb\\u{202e}é");
    }

    #[test]
    fn suggestions_are_near_misses() {
        assert_eq!(closest("blaklist", ["pad", "blacklist"]), Some("blacklist"));
        assert_eq!(closest("zzz", ["pad", "blacklist"]), None);
    }
}
