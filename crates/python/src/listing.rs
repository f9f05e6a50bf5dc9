//! `sass2mlir.functions`. A library's listing does not fit in memory, so a thread writes it while
//! Python reads.

use std::{
    io::{self, Write},
    panic,
    sync::{
        Mutex, PoisonError,
        mpsc::{self, Receiver, SyncSender},
    },
    thread::{self, JoinHandle},
};

use pyo3::prelude::*;
use sass2mlir::{
    Status,
    disasm::{Format, Options, disasm},
};

use crate::{call::Finished, request::Request};

/// How many pieces of text may wait to be read.
const BACKLOG: usize = 4;

/// Fails once the reader is gone, which ends the listing.
struct Pipe(SyncSender<Vec<u8>>);

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.send(bytes.into()).or(Err(io::ErrorKind::BrokenPipe))?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Producer {
    pieces: Receiver<Vec<u8>>,
    thread: Option<JoinHandle<Finished<Status>>>,
}

/// The text of `disasm --format json`, in pieces of any length.
#[pyclass(frozen, module = "sass2mlir._native")]
pub struct Listing(Mutex<Producer>);

#[pymethods]
impl Listing {
    #[new]
    fn new(request: Request, functions: Vec<String>) -> PyResult<Self> {
        let (jobs, inputs) = (request.jobs, request.into_inputs()?);
        let mut options = Options { format: Format::Json, functions, ..Options::default() };
        (options.control, options.encoding, options.demangle) = (true, true, true);
        let (sender, pieces) = mpsc::sync_channel(BACKLOG);
        let list = move || Finished::of(jobs, |it| disasm(it, &inputs, &options, Pipe(sender)));
        let thread = Some(thread::Builder::new().spawn(list)?);
        Ok(Self(Producer { pieces, thread }.into()))
    }

    /// The next piece, or `None` at the end.
    fn read(&self, py: Python) -> PyResult<Option<Vec<u8>>> {
        let (piece, ended) = py.detach(|| {
            let mut producer = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let piece = producer.pieces.recv().ok();
            let ended = producer.thread.take_if(|_| piece.is_none()).map(JoinHandle::join);
            (piece, ended)
        });
        if let Some(ended) = ended {
            ended.unwrap_or_else(|panic| panic::resume_unwind(panic)).deliver(py)?;
        }
        Ok(piece)
    }
}
