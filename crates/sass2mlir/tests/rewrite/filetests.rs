//! Each file in `ir/` is cut at `// -----` into functions. Comments say what encoding one gives:
//! `// => TEXT | CONTROL` for each instruction, or `// error: MESSAGE` at the end of the line at fault.

use std::fs;

use sass_common::ByteOffset;
use sass_ir::{Context, Module};
use sass_isa::Catalog;

use crate::{cases, fits, source};

fn encode(text: &str) -> Result<Vec<String>, String> {
    let (context, source) = (Context::current(), source(text));
    let module =
        Module::parse(&context, Catalog::builtin(), &source).map_err(|it| it.to_string())?;
    let function = &module.functions()[0];
    let words = function.encode().map_err(|error| module.explain(0, &error).to_string())?;
    let table = Catalog::builtin().table(function.sm()).unwrap();
    let line = |(index, word)| match table.decode(word, ByteOffset::of_index(index)) {
        Some(instruction) => format!("{instruction} | {}", instruction.control),
        None => format!("{word}"),
    };
    Ok(words.into_iter().enumerate().map(line).collect())
}

fn holds(text: &str, outcome: &Result<Vec<String>, String>) -> bool {
    let after = |mark| {
        text.lines().zip(1..).filter_map(move |(it, line)| Some((it.split_once(mark)?.1, line)))
    };
    match (after("// error: ").next(), outcome) {
        (Some((expected, line)), Err(message)) => {
            message.lines().next().is_some_and(|first| fits(&format!("...{expected}"), first))
                && message.contains(&format!("test:{line}:"))
        }
        (None, Ok(lines)) => {
            after("// => ").count() == lines.len()
                && after("// => ").zip(lines).all(|((expected, _), line)| fits(expected, line))
        }
        _ => false,
    }
}

#[test]
fn functions_encode_as_their_comments_say() {
    let mut failures = Vec::new();
    for path in cases("ir") {
        for text in fs::read_to_string(&path).unwrap().split("// -----\n") {
            let outcome = encode(text);
            if !holds(text, &outcome) {
                let got = outcome.map_or_else(|message| message, |lines| lines.join("\n"));
                failures.push(format!("{}:\n{text}gives\n{got}\n", path.display()));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn text_that_would_overrun_the_parser_is_turned_away() {
    let aliases: String = (1..9999).map(|it| format!("#a{it} = [#a{}]\n", it - 1)).collect();
    for (text, cause) in [
        ("[".repeat(1 << 20), "nest deeper"),
        (format!("#a0 = 1\n{aliases}"), "aliases nest"),
        (format!("#m = affine_map<(d) -> ({}d)>", "-".repeat(1 << 20)), "has no affine_map"),
        ("sass.exit guard(%0#4000000000)".into(), "so many results"),
        ("9".repeat(1 << 20), "too long"),
        ("ML\0R".into(), "not text"),
        (String::new(), "no sass.func"),
    ] {
        let message = encode(&text).unwrap_err();
        assert!(message.contains(cause), "{}", &message[..message.len().min(200)]);
    }
}

#[test]
fn damaged_text_gives_an_error_or_code() {
    let texts: Vec<_> = cases("ir").iter().map(|path| fs::read_to_string(path).unwrap()).collect();
    let functions: Vec<_> = texts.iter().flat_map(|text| text.split("// -----\n")).collect();
    let (mut random, mut errors) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..1500 {
        let text = random.choice(&functions).unwrap();
        let mut pieces: Vec<_> =
            text.split_inclusive([' ', '(', ')', '{', '}', ',', '.']).collect();
        for _ in 0..random.usize(1..3) {
            let (to, from) = (random.usize(..pieces.len()), random.usize(..pieces.len()));
            pieces[to] = if random.bool() { pieces[from] } else { "" };
        }
        if let Err(message) = encode(&pieces.concat()) {
            assert!(message.contains("test:"), "{message}");
            errors += 1;
        }
    }
    assert!(errors > 500);
}
