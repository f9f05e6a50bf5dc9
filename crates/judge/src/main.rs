//! Lets a Hopper GPU judge the table of meaning.
//!
//! For each sm_90 form that computes something, it assembles small kernels, runs them on the GPU and
//! in the emulator with the same operands, and compares the bits. `make gpu-test` runs it.

mod case;
mod forms;
mod gpu;
mod operands;
mod verdict;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::{Mutex, PoisonError},
};

use anyhow::{Context, Result};
use clap::Parser;
use rayon::prelude::*;
use sass_common::Sm;
use sass_cubin::Cubin;
use sass_isa::{Catalog, Table, Word};

use crate::{
    case::{Case, RESULT_WORDS},
    forms::Form,
    gpu::{Gpu, Job},
    operands::Cell,
    verdict::Verdict,
};

/// While one process starts again after a word that the GPU refused, the others go on.
const PROCESSES: usize = 6;

#[derive(Parser)]
enum Command {
    /// Try every form on the GPU
    Try {
        /// The cubin of kernels/judge.cu
        room: PathBuf,
        /// How many warps' worth of operand sets each case gets
        #[arg(long, default_value_t = 320)]
        warps: usize,
        /// Try only these mnemonics
        #[arg(long, value_delimiter = ',')]
        only: Vec<String>,
        /// Keep the GPU's results for the cases that differ in this folder
        #[arg(long)]
        keep: Option<PathBuf>,
    },
    /// Compare again with results that were kept, which needs no GPU
    Again { room: PathBuf, results: Vec<PathBuf> },
    #[command(hide = true)]
    Serve { sets: usize },
}

fn main() -> Result<ExitCode> {
    let table = Catalog::builtin().table(Sm::new(90))?;
    let holds = match Command::parse() {
        Command::Try { room, warps, only, keep } => {
            let forms = forms::all(table, |mnemonic| {
                only.is_empty() || only.iter().any(|it| it == mnemonic)
            });
            try_forms(
                &Bench::new(&Cubin::parse(&fs::read(room)?)?, table),
                &forms,
                32 * warps,
                keep.as_deref(),
            )?
        }
        Command::Again { room, results } => {
            again(&Bench::new(&Cubin::parse(&fs::read(room)?)?, table), &results)?
        }
        Command::Serve { sets } => gpu::serve(sets).map(|()| true)?,
    };
    Ok(ExitCode::from(u8::from(!holds)))
}

struct Bench<'a> {
    room: &'a Cubin<'a>,
    table: &'a Table,
}

impl<'a> Bench<'a> {
    fn new(room: &'a Cubin<'a>, table: &'a Table) -> Self {
        Self { room, table }
    }

    fn job(&self, case: &Case) -> Result<Job> {
        let cubin =
            case.cubin(self.room, self.table).with_context(|| case.instruction.to_string())?;
        Ok(Job { cubin, threads: case.threads(), cell: case.cell(), constants: case.constants() })
    }

    fn judge(&self, case: &Case, job: &Job, sets: &[operands::Set], theirs: &[u8]) -> Verdict {
        match verdict::emulate(job, sets, self.table) {
            Ok(ours) => verdict::compare(case, sets, &ours, theirs),
            Err(error) => Verdict::Differs(sets.len(), format!(": {error}")),
        }
    }
}

fn try_forms(bench: &Bench<'_>, forms: &[Form], count: usize, keep: Option<&Path>) -> Result<bool> {
    let (gpus, sets) = (
        [(); PROCESSES].map(|()| Mutex::new(Gpu::new(count))),
        [Cell::Any, Cell::Mbarrier].map(|cell| operands::sets(count, cell)),
    );
    let try_case = |case: &Case| -> Result<Verdict> {
        let job = bench.job(case)?;
        let gpu = &gpus[rayon::current_thread_index().unwrap_or(0) % PROCESSES];
        let theirs = gpu.lock().unwrap_or_else(PoisonError::into_inner).run(&job)?;
        let verdict = match &theirs {
            Ok(theirs) => bench.judge(case, &job, &sets[job.cell as usize], theirs),
            Err(error) => Verdict::Refused(error.clone()),
        };
        if let (Verdict::Differs(..), Some(folder), Ok(theirs)) = (&verdict, keep, theirs) {
            fs::write(
                folder.join(format!("{}.{:032x}", case.instruction.mnemonic(), case.word.0)),
                theirs,
            )?;
        }
        report(case, &verdict);
        Ok(verdict)
    };
    // A refusal costs the GPU half a second, so a form is given up after two in a row.
    let try_form = |form: &Form| {
        let mut verdicts = Vec::new();
        for case in &form.cases {
            verdicts.push(try_case(case)?);
            if let [.., Verdict::Refused(_), Verdict::Refused(_)] = verdicts[..] {
                break;
            }
        }
        Ok(verdicts)
    };
    let verdicts = forms.par_iter().with_max_len(1).map(try_form).collect::<Result<Vec<_>>>()?;
    Ok(summarise(forms, &verdicts, count))
}

fn again(bench: &Bench<'_>, results: &[PathBuf]) -> Result<bool> {
    let compare = |path: &PathBuf| {
        let word = path.extension().and_then(|hex| u128::from_str_radix(hex.to_str()?, 16).ok());
        let case = Case::of(bench.table, Word(word.context("a result is named after its word")?));
        let (case, theirs) = (case.map_err(anyhow::Error::msg)?, fs::read(path)?);
        let sets = operands::sets(theirs.len() / (4 * RESULT_WORDS), case.cell());
        let verdict = bench.judge(&case, &bench.job(&case)?, &sets, &theirs);
        report(&case, &verdict);
        Ok::<_, anyhow::Error>(matches!(verdict, Verdict::Differs(..)))
    };
    let outcomes = results.par_iter().map(|path| compare(path).context(path.display().to_string()));
    let differing = outcomes.collect::<Result<Vec<_>>>()?.into_iter().filter(|&it| it).count();
    println!("{differing} of {} cases differ", results.len());
    Ok(differing == 0)
}

fn report(case: &Case, verdict: &Verdict) {
    match verdict {
        Verdict::Differs(count, examples) => {
            println!("DIFFERS {} on {count} sets{examples}", case.instruction)
        }
        Verdict::Refused(error) => println!("refused {}: {error}", case.instruction),
        Verdict::Agrees | Verdict::Near(_) => {}
    }
}

/// Prints the errors of approximations, the forms that were not tried, and the tally.
fn summarise(forms: &[Form], verdicts: &[Vec<Verdict>], sets: usize) -> bool {
    let (mut errors, mut untried) =
        (BTreeMap::new(), BTreeMap::<&str, BTreeMap<&str, usize>>::new());
    let (mut agreeing, mut differing, mut cases) = (0, 0, 0);
    for (form, verdicts) in forms.iter().zip(verdicts) {
        let ran = verdicts.iter().filter(|it| !matches!(it, Verdict::Refused(_))).count();
        if ran == 0 {
            let why = if verdicts.is_empty() { &form.obstacle } else { "the GPU refuses it" };
            *untried.entry(why).or_default().entry(form.mnemonic).or_default() += 1;
        }
        let differs = verdicts.iter().any(|it| matches!(it, Verdict::Differs(..)));
        (agreeing, differing, cases) = (
            agreeing + usize::from(ran > 0 && !differs),
            differing + usize::from(differs),
            cases + ran,
        );
        for (case, verdict) in form.cases.iter().zip(verdicts) {
            if let &Verdict::Near(error) = verdict {
                let modifiers = case.instruction.modifiers.iter().map(|it| format!(".{it}"));
                let largest = errors
                    .entry(form.mnemonic.to_owned() + &String::from_iter(modifiers))
                    .or_insert(0_f64);
                *largest = largest.max(error);
            }
        }
    }
    errors
        .iter()
        .for_each(|(name, error)| println!("{name}: the largest error is 2^{:.1}", error.log2()));
    for (why, mnemonics) in untried {
        let list =
            Vec::from_iter(mnemonics.iter().map(|(mnemonic, count)| format!("{mnemonic} {count}")));
        println!("{} not tried, as {why}: {}", mnemonics.values().sum::<usize>(), list.join(", "));
    }
    println!(
        "of {} forms, {agreeing} agree and {differing} differ, in {cases} cases of {sets} operand sets",
        forms.len()
    );
    agreeing > 0 && differing == 0
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The kernel around a case must get operands in and results out, or every case would agree.
    #[test]
    fn a_case_shows_what_its_instruction_computes() {
        let table = Catalog::builtin().table(Sm::new(90)).unwrap();
        let room = fs::read(sass_testkit::cubin("judge.cu", "sm_90", &[])).unwrap();
        let (room, sets) = (Cubin::parse(&room).unwrap(), operands::sets(64, Cell::Any));
        let bench = Bench::new(&room, table);
        type Expected = fn(&operands::Set) -> u32;
        let cases: [(&str, usize, Expected); 4] = [
            ("IADD3 R1, R2, -R3, RZ", 0, |set| set[0].wrapping_sub(set[4])),
            ("UBREV UR1, UR2", 0, |set| set[0].reverse_bits()),
            ("ATOMS.XOR R1, [R2.X4+0x4], R3", 12, |set| set[operands::CELL] ^ set[0]),
            ("REDG.E.OR.STRONG.GPU desc[UR8][R2.64], R3", 12, |set| set[operands::CELL] | set[0]),
        ];
        for (text, word, expected) in cases {
            let model = table.assemble(text, Default::default(), Default::default()).unwrap();
            let case = Case::like(table, &model).unwrap();
            let results = verdict::emulate(&bench.job(&case).unwrap(), &sets, table).unwrap();
            for (set, results) in sets.iter().zip(results.chunks(4 * RESULT_WORDS)) {
                assert_eq!(results[4 * word..][..4], expected(set).to_le_bytes(), "{text}");
            }
            let mut wrong = results.clone();
            wrong[4 * word] ^= 1;
            assert!(matches!(
                verdict::compare(&case, &sets, &results, &wrong),
                Verdict::Differs(1, _)
            ));
        }
    }

    #[test]
    fn a_result_that_cannot_be_compared_is_an_error() {
        let table = Catalog::builtin().table(Sm::new(90)).unwrap();
        let room = fs::read(sass_testkit::cubin("judge.cu", "sm_90", &[])).unwrap();
        let room = Cubin::parse(&room).unwrap();
        let error = again(&Bench::new(&room, table), &["misnamed".into()]).unwrap_err();
        assert_eq!(format!("{error:#}"), "misnamed: a result is named after its word");
    }
}
