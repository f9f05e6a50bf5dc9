//! Runs cases on the GPU, in a child process: a word that the hardware refuses ends its CUDA context.

use std::{
    env,
    ffi::c_void,
    io::{self, Read, Write},
    process::{Child, Command, Stdio},
    ptr,
};

use anyhow::{Context, Result, anyhow, ensure};
use libloading::Library;

use crate::{
    case::{RESULT_WORDS, SHARED_BYTES},
    operands::{self, Cell},
};

/// All that a launch takes, beside the operand sets.
pub struct Job {
    pub cubin: Vec<u8>,
    pub threads: u32,
    pub cell: Cell,
    pub constants: Vec<u8>,
}

pub struct Gpu {
    sets: usize,
    child: Option<Child>,
}

impl Gpu {
    pub fn new(sets: usize) -> Self {
        Self { sets, child: None }
    }

    /// The results of each set, or what the driver said in their place.
    pub fn run(&mut self, job: &Job) -> Result<Result<Vec<u8>, String>> {
        let mut child = match self.child.take() {
            Some(child) => child,
            None => {
                let mut command = Command::new(env::current_exe()?);
                command
                    .args(["serve", &self.sets.to_string()])
                    .stdin(Stdio::piped())
                    .stdout(Stdio::piped())
                    .spawn()?
            }
        };
        let (requests, answers) =
            child.stdin.as_mut().zip(child.stdout.as_mut()).context("no pipes")?;
        for part in [&job.cubin[..], &job.constants, &[job.threads as u8, job.cell as u8]] {
            send(requests, part)?;
        }
        let (error, results) =
            (receive(answers).context("no GPU could be used")?, receive(answers)?);
        if error.is_empty() {
            self.child = Some(child);
            return Ok(Ok(results));
        }
        child.wait()?;
        Ok(Err(String::from_utf8_lossy(&error).into()))
    }
}

fn send(pipe: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    pipe.write_all(&bytes.len().to_le_bytes())?;
    pipe.write_all(bytes)?;
    pipe.flush()
}

fn receive(pipe: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut len = [0; _];
    pipe.read_exact(&mut len)?;
    let mut bytes = vec![0; usize::from_le_bytes(len)];
    pipe.read_exact(&mut bytes).map(|()| bytes)
}

/// Calls a function of the driver, each of whose arguments fits a machine word.
macro_rules! cuda {
    ($driver:expr, $name:ident($($argument:expr),*)) => {{
        type Function = unsafe extern "C" fn($(cuda!(@word $argument)),*) -> i32;
        // SAFETY: each use passes what `cuda.h` declares, and pointers that outlive the call.
        let code = unsafe { $driver.get::<Function>(stringify!($name).as_bytes())?($($argument as usize),*) };
        ensure!(code == 0, "{} gave error {code}", stringify!($name));
    }};
    (@word $argument:expr) => { usize };
}

/// The child's side. It ends after its first error.
pub fn serve(sets: usize) -> Result<()> {
    // SAFETY: the driver's initialisers have no conditions.
    let driver = unsafe { Library::new("libcuda.so.1") }?;
    let (mut context, mut output) = (0_usize, 0_u64);
    cuda!(driver, cuInit(0));
    cuda!(driver, cuDevicePrimaryCtxRetain(&raw mut context, 0));
    cuda!(driver, cuCtxSetCurrent(context));
    let mut results = vec![0_u8; 4 * RESULT_WORDS * sets];
    let len = results.len();
    cuda!(driver, cuMemAlloc_v2(&raw mut output, len));
    let mut inputs = [0_u64; 2];
    for cell in [Cell::Any, Cell::Mbarrier] {
        let (words, input) = (operands::sets(sets, cell).concat(), &mut inputs[cell as usize]);
        cuda!(driver, cuMemAlloc_v2(ptr::from_mut(input), 4 * words.len()));
        cuda!(driver, cuMemcpyHtoD_v2(*input, words.as_ptr(), 4 * words.len()));
    }
    let (mut requests, mut answers) = (io::stdin().lock(), io::stdout().lock());
    while let Ok(cubin) = receive(&mut requests) {
        let (constants, launch) = (receive(&mut requests)?, receive(&mut requests)?);
        let &[threads, cell] = &launch[..] else { return Err(anyhow!("a request is damaged")) };
        let arguments: [*const c_void; 3] = [
            ptr::from_ref(&inputs[usize::from(cell)]).cast(),
            ptr::from_ref(&output).cast(),
            constants.as_ptr().cast(),
        ];
        let mut run = || {
            let (mut module, mut kernel, blocks) = (0_usize, 0_usize, sets / usize::from(threads));
            cuda!(driver, cuModuleLoadData(&raw mut module, cubin.as_ptr()));
            cuda!(driver, cuModuleGetFunction(&raw mut kernel, module, c"room".as_ptr()));
            cuda!(driver, cuMemsetD8_v2(output, 0, len));
            cuda!(
                driver,
                cuLaunchKernel(
                    kernel,
                    blocks,
                    1,
                    1,
                    threads,
                    1,
                    1,
                    SHARED_BYTES,
                    0,
                    arguments.as_ptr(),
                    0
                )
            );
            cuda!(driver, cuMemcpyDtoH_v2(results.as_mut_ptr(), output, len));
            cuda!(driver, cuModuleUnload(module));
            Ok(())
        };
        let error = run().err().map(|error| error.to_string()).unwrap_or_default();
        send(&mut answers, error.as_bytes())?;
        send(&mut answers, &results)?;
        if !error.is_empty() {
            break;
        }
    }
    Ok(())
}
