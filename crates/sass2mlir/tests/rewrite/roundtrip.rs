//! Lifting and lowering undo each other.

use sass_common::ByteOffset;
use sass_cubin::{Cubin, Editor};
use sass_ir::{Context, Function, Module};
use sass_isa::{Catalog, Control, Table, Word};

use crate::{samples, source};

/// Lifts `code`, prints it, parses that and encodes it.
fn through_text(table: &Table, code: sass_cubin::Function) -> Vec<Word> {
    let context = Context::current();
    let lifted = Function::lift(&context, table, code).unwrap();
    let text = source(String::from_utf8(lifted.to_text()).unwrap());
    let module =
        Module::parse(&context, Catalog::builtin(), &text).unwrap_or_else(|it| panic!("{it}"));
    assert_eq!(module.functions()[0].to_text(), text.text.as_bytes());
    module.functions()[0].encode().unwrap_or_else(|it| panic!("{}", module.explain(0, &it)))
}

#[test]
fn compiled_code_survives_the_text() {
    for (name, image) in samples() {
        let cubin = Cubin::parse(&image).unwrap();
        let table = Catalog::builtin().table(cubin.sm()).unwrap();
        for function in cubin.functions() {
            assert!(Word::all(function.code()).eq(through_text(table, function)), "{name}");
        }
    }
}

/// A word of some row with random operands, a branch to somewhere, or noise.
fn random_word(
    table: &Table,
    random: &mut fastrand::Rng,
    seeds: &[Word],
    at: usize,
    count: usize,
) -> Word {
    if random.u8(..8) == 0 {
        let mnemonic =
            random.choice(["BRA", "@P0 BRA", "@!PT BRA", "CALL.REL.NOINC", "BSSY B0,"]).unwrap();
        let (text, at) =
            (format!("{mnemonic} {:#x}", 16 * random.usize(..count + 2)), ByteOffset::of_index(at));
        return table.encode(&table.assemble(&text, Control::default(), at).unwrap(), at).unwrap();
    }
    let sparse = |random: &mut fastrand::Rng| random.u128(..) & random.u128(..) & random.u128(..);
    let seed = random.choice(seeds).unwrap().0 ^ (sparse(random) & !Control::MASK & !0xfff);
    let opcode = random.choice(table.rows()).unwrap().id.opcode.word().0;
    Word(if random.bool() { seed } else { seed & !sass_isa::Opcode::MASK | opcode })
}

/// The samples, with random words for their code.
pub fn random_samples() -> Vec<(String, Vec<u8>)> {
    let mut random = fastrand::Rng::with_seed(2);
    let scramble = |(name, image): (String, Vec<u8>)| {
        let cubin = Cubin::parse(&image).unwrap();
        let table = Catalog::builtin().table(cubin.sm()).unwrap();
        let seeds: Vec<_> = cubin.functions().flat_map(|it| Word::all(it.code())).collect();
        let mut editor = Editor::new(&cubin);
        for function in cubin.functions() {
            let count = function.code().len() / Word::BYTES;
            let words = (0..count).map(|at| random_word(table, &mut random, &seeds, at, count));
            editor
                .overwrite(function, &words.flat_map(Word::to_bytes).collect::<Vec<_>>())
                .unwrap();
        }
        (name, editor.finish())
    };
    samples().into_iter().map(scramble).collect()
}

#[test]
fn random_code_survives_the_text() {
    for (name, image) in random_samples() {
        let cubin = Cubin::parse(&image).unwrap();
        let table = Catalog::builtin().table(cubin.sm()).unwrap();
        for function in cubin.functions() {
            assert!(Word::all(function.code()).eq(through_text(table, function)), "{name}");
        }
    }
}
