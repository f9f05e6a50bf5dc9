//! Listens for shims, and gives each conversation a thread.

use std::{
    env,
    fs::{self, Permissions},
    io,
    os::unix::{
        fs::{MetadataExt, PermissionsExt},
        net::{UnixListener, UnixStream},
    },
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use sass_pass_sdk::ledger::Fault;
use sass_shim::protocol::{Channel, Notice, SUCCESS};
use tempfile::TempDir;

use crate::{
    Engine, Error, Options, Summary, arenas::Arenas, cache::Cache, capture::Capture,
    conversation::Conversation, journal::Journal, load::Load, selection::Destination,
};

/// How long conversations that outlast the program are given to reach the log.
const GRACE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(1);
/// As much as a main thread has, since passes run here.
const STACK_SIZE: usize = 8 << 20;

pub struct Server {
    pub options: Options,
    pub engine: Box<dyn Engine>,
    /// Of all that an examination depends on, but the cubin.
    pub fingerprint: [u8; 32],
    pub cache: Cache,
    pub capture: Option<Capture>,
    pub journal: Journal,
    pub arenas: Arenas,
    loads: AtomicU64,
    conversations: AtomicUsize,
}

/// The socket, in a folder that only the user can enter. Dropping this removes both.
pub struct Listening {
    pub socket: PathBuf,
    _folder: TempDir,
}

impl Server {
    pub fn new(
        options: Options,
        engine: Box<dyn Engine>,
        cache: Cache,
        capture: Option<Capture>,
        journal: Journal,
    ) -> Self {
        let fingerprint = fingerprint(&options, &*engine);
        let (arenas, loads, conversations) = Default::default();
        Self { options, engine, fingerprint, cache, capture, journal, arenas, loads, conversations }
    }

    pub fn listen(self: &Arc<Self>) -> Result<Listening, Error> {
        // A socket's path has room for about a hundred bytes, which TMPDIR may use up.
        let (listener, listening) = bind(&env::temp_dir()).or_else(|_| bind(Path::new("/tmp")))?;
        let server = self.clone();
        let accept = move || {
            for stream in listener.incoming() {
                match stream {
                    Ok(stream) => server.clone().converse(stream),
                    // Out of file descriptors, until a conversation ends.
                    Err(_) => thread::sleep(PAUSE),
                }
            }
        };
        thread::Builder::new().spawn(accept).map_err(Error::at(&listening.socket))?;
        Ok(listening)
    }

    /// A conversation that breaks off needs no remedy here: the shim then fails closed.
    fn converse(self: Arc<Self>, stream: UnixStream) {
        self.conversations.fetch_add(1, SeqCst);
        let counted = Counted(self);
        let _ = thread::Builder::new().stack_size(STACK_SIZE).spawn(move || {
            let counted = counted;
            counted.0.serve(Channel::new(stream))
        });
    }

    fn serve(&self, mut channel: Channel) -> io::Result<()> {
        let notice = channel.receive()?;
        let shim = Conversation::new(channel);
        let mut status = SUCCESS;
        match notice {
            Notice::Load {
                pid,
                call,
                gpus,
                forces_ptx,
                prefers_ptx,
                has_prelinked,
                path,
                image,
            } => {
                let number = self.loads.fetch_add(1, SeqCst);
                let destination = Destination { gpus, forces_ptx, prefers_ptx, has_prelinked };
                status = Load { number, pid, call, path, destination, image }.serve(self, &shim)?;
            }
            Notice::Launch { pid, call, load, kernel, blocked } => {
                self.journal.launched(pid, &call, load, kernel.as_deref(), blocked);
            }
            Notice::Attached => self.journal.attached(),
            Notice::Exit { token } => self.arenas.collect(token, self, &shim)?,
            Notice::Faults { token, records } => self.arenas.take_faults(token, &records, self),
            Notice::BadFree { pid, call, address, start, end, state } => {
                let fault = Fault { address, start, end, state, ..Fault::default() };
                self.journal.found(|findings| findings.add_bad_free(pid, call, &fault));
            }
            Notice::Gap { pid, reason } => self.journal.found(|it| it.add_gap(pid, &reason)),
        }
        shim.end(status)
    }

    pub fn finish(&self) -> Summary {
        let start = Instant::now();
        while self.conversations.load(SeqCst) > 0 && start.elapsed() < GRACE {
            thread::sleep(PAUSE);
        }
        // A process that only loaded code had no results to lose.
        for pid in self.arenas.abandoned().into_iter().filter(|&it| self.journal.has_launched(it)) {
            self.journal.results_lost(pid, "it did not end by calling `exit`");
        }
        self.cache.trim();
        self.journal.finish()
    }
}

/// One conversation under way, however it ends.
struct Counted(Arc<Server>);

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.conversations.fetch_sub(1, SeqCst);
    }
}

fn fingerprint(Options { policy, checks, .. }: &Options, engine: &dyn Engine) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new_keyed(&engine.fingerprint());
    hasher.update(&[policy.enforces(), policy.neutralizes(), checks.is_some()].map(u8::from));
    hasher.update(env!("CARGO_PKG_VERSION").as_bytes());
    // Builds between two releases share a version number.
    if let Ok(build) = env::current_exe().and_then(fs::metadata) {
        hasher.update(&build.size().to_le_bytes()).update(&build.mtime().to_le_bytes());
    }
    hasher.finalize().into()
}

fn bind(parent: &Path) -> Result<(UnixListener, Listening), Error> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("sass2mlir-").permissions(Permissions::from_mode(0o700));
    let folder = builder.tempdir_in(parent).map_err(Error::at(parent))?;
    let socket = folder.path().join("socket");
    let listener = UnixListener::bind(&socket).map_err(Error::at(&socket))?;
    Ok((listener, Listening { socket, _folder: folder }))
}
