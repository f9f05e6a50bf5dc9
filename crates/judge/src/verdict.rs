//! Compares the emulator's results for a case with the GPU's.

use std::fmt::Write;

use anyhow::{Context, Result};
use sass_cubin::Cubin;
use sass_emulator::{Device, Launch, Module};
use sass_isa::Table;
use sass_meaning::{Approximation, Node, Primitive, float::Format};

use crate::{
    case::{Case, RESULT_WORDS, SHARED_BYTES},
    gpu::Job,
    operands::{self, Set},
};

/// How many wrong sets of a case are shown.
const EXAMPLES: usize = 3;

pub enum Verdict {
    Agrees,
    /// It approximates, and this is its largest error, which is within the bound.
    Near(f64),
    /// How many sets differ, with a few of them.
    Differs(usize, String),
    /// The GPU would not run it.
    Refused(String),
}

/// What the emulator makes of `job`.
pub fn emulate(job: &Job, sets: &[Set], table: &Table) -> Result<Vec<u8>> {
    let (cubin, mut device) = (Cubin::parse(&job.cubin)?, Device::default());
    let module = Module::load(&cubin, table, &mut device)?;
    let input = device.allocate(
        "the sets",
        &Vec::from_iter(sets.as_flattened().iter().flat_map(|it| it.to_le_bytes())),
    );
    let output = device.allocate_zeroed("the results", (4 * RESULT_WORDS * sets.len()) as u64);
    let arguments =
        vec![input.to_le_bytes().into(), output.to_le_bytes().into(), job.constants.clone()];
    let mut launch =
        Launch::new([sets.len() as u32 / job.threads, 1, 1], [job.threads, 1, 1], arguments);
    launch.shared_memory = SHARED_BYTES;
    module.launch(cubin.function(0).context("no kernel")?, &launch, &mut device, &())?;
    device.contents(output).context("no results")
}

pub fn compare(case: &Case, sets: &[Set], ours: &[u8], theirs: &[u8]) -> Verdict {
    let words = |bytes: &[u8]| {
        Vec::from_iter(bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)))
    };
    let (ours, theirs, tolerance) = (words(ours), words(theirs), Tolerance::of(case));
    let (mut largest, mut wrong, mut examples) = (0_f64, 0, String::new());
    let results = ours.chunks(RESULT_WORDS).zip(theirs.chunks(RESULT_WORDS));
    for (set, (ours, theirs)) in
        sets.iter().zip(results).filter(|(_, (ours, theirs))| ours != theirs)
    {
        let error = tolerance
            .filter(|_| ours[1..] == theirs[1..])
            .map(|it| (it.error(ours[0], theirs[0]), it.bound));
        match error {
            Some((error, bound)) if error <= bound => largest = largest.max(error),
            _ => {
                wrong += 1;
                if wrong <= EXAMPLES {
                    examples += &example(case, set, ours, theirs);
                }
            }
        }
    }
    match wrong {
        0 if tolerance.is_some() => Verdict::Near(largest),
        0 => Verdict::Agrees,
        _ => Verdict::Differs(wrong, examples),
    }
}

fn example(case: &Case, set: &Set, ours: &[u32], theirs: &[u32]) -> String {
    let mut text = "\n   ".to_owned();
    for register in case.instruction.uses().take(12) {
        let _ = match usize::from(register.index) {
            bit if register.file.is_predicate() => {
                let bit = bit + if register.file.is_uniform() { 8 } else { 0 };
                write!(text, " {register}={}", set[operands::PREDICATES] >> bit & 1)
            }
            index @ 32..64 => write!(text, " {register}={:08x}", set[index - 32]),
            _ => Ok(()),
        };
    }
    for access in case.meaning.accesses().take(1) {
        let _ = match access.memory {
            sass_meaning::AddressSpace::Constant(_) => {
                write!(text, " constant={:02x?}", &case.constants()[..8])
            }
            _ => write!(
                text,
                " cell={:08x?}",
                &set[operands::CELL..][..access.bytes.div_ceil(4).min(4) as usize]
            ),
        };
    }
    for nth in (0..RESULT_WORDS).filter(|&nth| ours[nth] != theirs[nth]) {
        let _ = write!(text, "; word {nth} is {:08x}, not {:08x}", theirs[nth], ours[nth]);
    }
    text
}

/// How far a result of the special function unit may be from the nearest value.
#[derive(Clone, Copy)]
struct Tolerance {
    format: Format,
    /// Below this size the error is absolute, and above it relative.
    floor: f64,
    bound: f64,
}

impl Tolerance {
    fn of(case: &Case) -> Option<Self> {
        let (function, format) = case.meaning.nodes().find_map(|(_, node, _)| match *node {
            Node::Apply(Primitive::Approximate(function, format), ..) => Some((function, format)),
            _ => None,
        })?;
        let is_absolute = matches!(
            function,
            Approximation::Sine | Approximation::Cosine | Approximation::Logarithm
        );
        let good_bits = match (format, function) {
            (Format::F32, Approximation::Tanh) => 15,
            (Format::F32, _) => 21,
            (Format::F64, _) => 19,
            (_, _) => format.fields().1 as i32 - 1,
        };
        let least_normal = format.to_f64(1 << format.fields().1);
        Some(Self {
            format,
            floor: if is_absolute { 1.0 } else { least_normal },
            bound: 2_f64.powi(-good_bits),
        })
    }

    /// A double is given by its upper word. The error is NaN where either result is.
    fn error(self, ours: u32, theirs: u32) -> f64 {
        let shift = if self.format == Format::F64 { 32 } else { 0 };
        let [ours, theirs] =
            [ours, theirs].map(|bits| self.format.to_f64(u64::from(bits) << shift));
        (ours - theirs).abs() / ours.abs().max(self.floor)
    }
}
