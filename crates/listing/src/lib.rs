//! Programs written as SASS text, for the tests of the analyses and of the crates built on them.
//!
//! ```text
//! kernel NAME | device NAME | pointed-to NAME     starts a section
//! sub NAME                                        starts a subroutine, and is a label
//! LABEL: INSTRUCTION ; stall=2 wr=0 wait=1        `LABEL in an operand is its offset
//! CALL.ABS.NOINC 0x0 -> NAME                      a link to a function, a symbol or `data`
//! MOV R4, 0x0 -> NAME in bits 32-63               one that fills in these bits
//! BRX R4 0x0 -> `one `two                         a jump table
//! 8 * INSTRUCTION                                 so many copies
//! unknown                                         a word that no row explains
//! ```

use sass_analysis::{Encoded, Function, JumpTable, Link, Linked, Program, Subroutine};
use sass_common::{ByteOffset, Sm};
use sass_isa::{Catalog, Control, Table};

/// An assembled program.
pub struct Listing {
    sm: Sm,
    sections: Vec<Section>,
}

#[derive(Default)]
struct Section {
    kind: String,
    name: String,
    lines: Vec<String>,
    labels: Vec<(String, ByteOffset)>,
    subroutines: Vec<(String, ByteOffset)>,
    bytes: Vec<u8>,
}

impl Listing {
    /// Assembles `text` for the architecture with this number, and panics at a mistake.
    pub fn new(sm: u16, text: &str) -> Self {
        let mut sections: Vec<Section> = Vec::new();
        for line in text.lines().map(str::trim).filter(|it| !it.is_empty() && !it.starts_with('#'))
        {
            match line.split_once(' ') {
                Some((kind @ ("kernel" | "device" | "pointed-to"), name)) => {
                    sections.push(Section {
                        kind: kind.into(),
                        name: name.into(),
                        ..Section::default()
                    });
                }
                _ => sections.last_mut().expect("a section is open").add(line),
            }
        }
        let sm = Sm::new(sm);
        sections.iter_mut().for_each(|section| section.assemble(table(sm)));
        Self { sm, sections }
    }

    /// The program, as the analyses take it.
    pub fn program(&self) -> Program<'_> {
        Program {
            sm: self.sm,
            functions: self.sections.iter().map(|it| self.function(it)).collect(),
        }
    }

    fn function<'a>(&'a self, section: &'a Section) -> Function<'a> {
        let mut function =
            Function::new(&section.name, Encoded::new(table(self.sm), &section.bytes));
        function.bytes = &section.bytes;
        function.is_kernel = section.kind == "kernel";
        function.is_address_taken = section.kind == "pointed-to";
        function.subroutines = section
            .subroutines
            .iter()
            .map(|(name, start)| Subroutine { name, start: *start })
            .collect();
        for (index, line) in section.lines.iter().enumerate() {
            let (Some((_, target)), at) = (line.split_once(" -> "), ByteOffset::of_index(index))
            else {
                continue;
            };
            if target.starts_with('`') {
                let targets = target.split(' ').map(|label| section.offset(label)).collect();
                function.jump_tables.push(JumpTable { branch: at, targets, is_disputed: false });
            } else {
                let (target, bits) = target.split_once(" in bits ").unwrap_or((target, "34-63"));
                let (first, last) = bits.split_once('-').unwrap();
                let bits = (2 << last.parse::<u8>().unwrap()) - (1 << first.parse::<u8>().unwrap());
                let own = self.sections.iter().position(|it| it.name == target);
                let code = own.map(|function| Linked::Code { function, offset: ByteOffset(0) });
                let other = if target == "data" { Linked::Data } else { Linked::External };
                function.links.push(Link { at, bits, to: code.unwrap_or(other(target)) });
            }
        }
        function
    }
}

impl Section {
    fn add(&mut self, mut line: &str) {
        let here = ByteOffset::of_index(self.lines.len());
        if let Some(name) = line.strip_prefix("sub ") {
            self.subroutines.push((name.into(), here));
            return self.labels.push((name.into(), here));
        }
        if let Some((label, rest)) = line.split_once(": ") {
            self.labels.push((label.into(), here));
            line = rest.trim();
        }
        let (count, line) =
            line.split_once(" * ").map_or((1, line), |(n, rest)| (n.parse().unwrap(), rest));
        self.lines.extend(std::iter::repeat_n(line.to_owned(), count));
    }

    fn offset(&self, label: &str) -> ByteOffset {
        let found = self.labels.iter().find(|(name, _)| *name == label[1..]);
        found.unwrap_or_else(|| panic!("{} has no label {label}", self.name)).1
    }

    fn assemble(&mut self, table: &Table) {
        let words = self.lines.iter().enumerate().flat_map(|(index, line)| {
            if line == "unknown" {
                return [0xff; 16];
            }
            let line = line.split(" -> ").next().unwrap();
            let (text, control) = line.split_once(" ; ").unwrap_or((line, ""));
            let resolve = |word: &str| {
                if word.starts_with('`') {
                    format!("{:#x}", self.offset(word).0)
                } else {
                    word.into()
                }
            };
            let text = text.split_whitespace().map(resolve).collect::<Vec<_>>().join(" ");
            let offset = ByteOffset::of_index(index);
            let word = table
                .assemble(&text, parse_control(control), offset)
                .and_then(|it| table.encode(&it, offset));
            word.unwrap_or_else(|error| panic!("{line}: {error}")).to_bytes()
        });
        self.bytes = words.collect();
    }
}

fn table(sm: Sm) -> &'static Table {
    Catalog::builtin().table(sm).unwrap()
}

fn parse_control(text: &str) -> Control {
    let mut control = Control { yields: true, ..Control::default() };
    for (key, value) in text.split_whitespace().map(|field| field.split_once('=').unwrap()) {
        let number: u8 = value.parse().unwrap();
        match key {
            "stall" => control.stall = number,
            "wr" => control.write_barrier = Some(number),
            "rd" => control.read_barrier = Some(number),
            "wait" => control.wait_mask |= 1 << number,
            "reuse" => (control.reuse, control.yields) = (number, false),
            _ => panic!("{key} is no field of the control"),
        }
    }
    control
}

/// The cases of a file, each starting with `== TITLE`. Gives the title, the lines that start with
/// `expect `, without that word, and the rest.
pub fn cases(text: &str) -> impl Iterator<Item = (&str, Vec<&str>, String)> {
    text.split("\n== ").skip(1).map(|case| {
        let (title, rest) = case.split_once('\n').unwrap();
        let (expected, code): (Vec<_>, Vec<_>) =
            rest.lines().partition(|it| it.starts_with("expect "));
        (
            title,
            expected.into_iter().map(|line| &line["expect ".len()..]).collect(),
            code.join("\n"),
        )
    })
}
