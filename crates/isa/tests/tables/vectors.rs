//! Every form's test vector, and random words around it.

use sass_common::{ByteOffset, Sm, Variant};
use sass_isa::{Catalog, Control, Instruction, Opcode, Table, Vector, Word, semantics::MnemonicId};

use crate::all_tables;

#[test]
fn every_target_from_volta_on_has_a_table() {
    let numbers: Vec<_> = Catalog::builtin().targets().iter().map(|sm| sm.number).collect();
    assert_eq!(numbers, [70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 107, 110, 120, 121]);
    assert!(Catalog::builtin().table(Sm::new(100).with(Variant::Family)).is_ok());
    let refusal = |number| Catalog::builtin().table(Sm::new(number)).unwrap_err().to_string();
    assert_eq!(refusal(61), "sm_61 is not supported: it is older than sm_70");
    assert_eq!(refusal(130), "sm_130 is not supported: there is no opcode table for it");
}

#[test]
fn every_row_has_vectors_that_print_and_encode() {
    for (sm, table) in all_tables() {
        for row in table.rows() {
            assert!(table.vectors(row).count() > 0, "{sm} {} has no vector", row.id);
            for Vector { word, text } in table.vectors(row) {
                let instruction = table.decode(word, Vector::OFFSET).expect(text);
                assert_eq!(
                    (instruction.row, &*instruction.to_string()),
                    (row.id, text),
                    "{sm} {word}"
                );
                assert_eq!(table.encode(&instruction, Vector::OFFSET), Ok(word), "{sm} {text}");
                let assembled = table.assemble(text, instruction.control, Vector::OFFSET);
                assert_eq!(assembled.map(|it| it.to_string()).as_deref(), Ok(text), "{sm}");
            }
        }
    }
}

#[test]
fn encoding_undoes_decoding() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (sm, table) in all_tables() {
        let mut decoded = 0;
        for Vector { word, .. } in table.rows().iter().flat_map(|row| table.vectors(row)) {
            for _ in 0..8 {
                let noise = rng.u128(..) & rng.u128(..) & rng.u128(..) & !Opcode::MASK;
                let offset = ByteOffset::of_index(rng.usize(..1 << 20));
                decoded += usize::from(round_trips(sm, table, Word(word.0 ^ noise), offset));
            }
        }
        assert!(decoded > 2 * table.rows().len(), "{sm}: only {decoded} words were legal");
    }
}

#[test]
fn a_copy_that_another_word_prints_like_keeps_its_bits() {
    let word = Word(0x0007e3e0efc848ff_00000001ab629fae);
    assert!(round_trips("sm_80".parse().unwrap(), crate::table(80), word, ByteOffset(0)));
}

#[test]
fn a_target_is_split_off_as_it_is_decoded() {
    let (mut rng, mut split) = (fastrand::Rng::with_seed(2), 0);
    for (sm, table) in all_tables() {
        for Vector { word, .. } in table.rows().iter().flat_map(|row| table.vectors(row)) {
            let (rest, _) = table.split_target(Word(word.0 | !Opcode::MASK));
            let word = Word(word.0 ^ rng.u128(..) & !rest.0 & !Opcode::MASK);
            let (rest, step) = table.split_target(word);
            let target = |word| table.decode(word, ByteOffset(0)).unwrap().target();
            assert_eq!(target(rest).map(|it| it + step), target(word), "{sm} {word}");
            split += usize::from(step != 0);
        }
    }
    assert!(split > 100, "only {split} words had a target");
}

#[test]
fn words_print_together_as_they_do_alone() {
    let start = ByteOffset::of_index(5);
    for (sm, table) in all_tables() {
        let vectors = table.rows().iter().flat_map(|row| table.vectors(row));
        let words: Vec<_> = vectors.flat_map(|it| [it.word, Word(u128::MAX), it.word]).collect();
        let mut code: Vec<_> = words.iter().flat_map(|word| word.to_bytes()).collect();
        code.push(0);
        let texts = table.print_all(&code, start);
        for (index, &word) in words.iter().enumerate() {
            let alone = table.decode(word, ByteOffset::of_index(start.index() + index));
            assert_eq!(texts.get(index), alone.map(|it| it.to_string()).as_deref(), "{sm} {word}");
        }
        assert_eq!(texts.get(words.len()), None, "a part of a word has no text");
    }
}

#[test]
fn a_constant_keeps_its_text_among_many_others() {
    let table = crate::table(90);
    for number in (0..2000).chain(0..2000).map(|nth| f64::from(nth) / 4.0) {
        let text = format!("FADD R0, R1, {number}");
        let instruction = table.assemble(&text, Control::default(), ByteOffset(0)).unwrap();
        assert_eq!(instruction.to_string(), text);
    }
}

fn round_trips(sm: Sm, table: &Table, word: Word, offset: ByteOffset) -> bool {
    let instruction: Option<Instruction> = table.decode(word, offset);
    let row = table.recognize(word).map(|index| table.rows()[index].id);
    assert_eq!(row, instruction.as_ref().map(|it| it.row), "{sm} {word}");
    let row = row.filter(|_| !instruction.as_ref().is_some_and(Instruction::has_reserved_value));
    assert_eq!(
        table.mnemonics(&word.to_bytes().repeat(2)),
        [row.and_then(|it| MnemonicId::of(it.mnemonic)); 2]
    );
    let mut printed = String::new();
    let printed = table.print(word, offset, &mut printed).then_some(printed);
    assert_eq!(printed, instruction.as_ref().map(Instruction::to_string), "{sm} {word}");
    instruction.inspect(|it| assert_eq!(table.encode(it, offset), Ok(word), "{sm} {it}")).is_some()
}
