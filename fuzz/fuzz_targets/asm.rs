//! Plain SASS gives a message or code, and that code is printed as text that gives it again.
#![no_main]

use sass_common::{ByteOffset, Source};
use sass_cubin::{Cubin, Editor, Function};
use sass_ir::{Assembly, Printer};
use sass_isa::{Catalog, Instruction, Table, Word};

fn print(table: &Table, function: Function) -> Result<Source, std::fmt::Error> {
    let (printer, mut text) = (Printer::new(table, function), String::new());
    Printer::start_cubin(function.cubin().sm(), &mut text)?;
    Printer::start_function(function, &mut text)?;
    for (index, word) in Word::all(function.code()).enumerate() {
        let offset = ByteOffset::of_index(index);
        let decoded = table.decode(word, offset);
        let plain = decoded.as_ref().map(Instruction::to_string);
        text.extend(printer.label(offset).map(|label| label + ":\n"));
        printer.line(table, offset, word, decoded.as_ref().zip(plain.as_deref()), &mut text)?;
        text.push('\n');
    }
    Ok(Source { name: "printed".into(), text })
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(source) = Source::decode("asm", bytes) else { return };
    let Ok(assembly) = Assembly::parse(&source) else { return };
    let cubin = Cubin::parse(&sass_fuzz::SAMPLE).unwrap();
    let (table, target) =
        (Catalog::builtin().table(cubin.sm()).unwrap(), cubin.function(0).unwrap());
    let Some(patch) = assembly.lower(0, table, target).ok().and_then(|it| it.patch) else { return };
    let mut editor = Editor::new(&cubin);
    if patch.store(&mut editor, target).is_err() {
        return;
    }
    let image = editor.finish();
    let patched = Cubin::parse(&image).unwrap();
    let function = patched.function(0).unwrap();
    let printed = print(table, function).unwrap();
    let again = Assembly::parse(&printed).and_then(|it| it.lower(0, table, function));
    assert!(again.unwrap_or_else(|message| panic!("{message}")).patch.is_none());
});
