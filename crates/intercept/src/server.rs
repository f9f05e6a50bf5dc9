//! Listens for shims, and gives each conversation a thread.

use std::{
    env,
    fs::Permissions,
    io,
    os::unix::{
        fs::PermissionsExt,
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

use sass_protocol::{Channel, Notice, SUCCESS};
use tempfile::TempDir;

use crate::{
    Error, Summary, conversation::Conversation, deferral::FirstUse, judge::Judge, load::Load,
    selection::Destination,
};

/// How long conversations that outlast the program are given to reach the log.
const GRACE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_millis(1);
/// As much as a main thread has, since passes run here.
const STACK_SIZE: usize = 8 << 20;

pub struct Server {
    judge: Judge,
    loads: AtomicU64,
    conversations: AtomicUsize,
}

/// The socket, in a folder that only the user can enter. Dropping this removes both.
pub struct Listening {
    pub socket: PathBuf,
    _folder: TempDir,
}

impl Server {
    pub fn new(judge: Judge) -> Self {
        Self { judge, loads: AtomicU64::new(0), conversations: AtomicUsize::new(0) }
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

    /// Serves `stream` on a new thread. Errors are dropped: under enforcement the shim then fails the call.
    fn converse(self: Arc<Self>, stream: UnixStream) {
        self.conversations.fetch_add(1, SeqCst);
        let guard = ConversationGuard(self);
        let _ = thread::Builder::new().stack_size(STACK_SIZE).spawn(move || {
            let guard = guard;
            guard.0.serve(Channel::new(stream))
        });
    }

    fn serve(&self, mut channel: Channel) -> io::Result<()> {
        let notice = channel.receive()?;
        let shim = Conversation::new(channel);
        let (Judge { journal, arenas, options, .. }, mut status) = (&self.judge, SUCCESS);
        let tool = options.tool.as_deref();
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
                status = Load { number, pid, call, path, destination, image }
                    .serve(&self.judge, &shim)?;
            }
            Notice::Launch { pid, call, load, kernel, blocked } => {
                journal.launched(pid, &call, load, kernel.as_deref(), blocked);
            }
            Notice::Prepare { pid, call, load, kernel, sm } => {
                status = FirstUse { pid, call, load, kernel, sm }.serve(&self.judge, &shim)?;
            }
            Notice::Bypass { load, kernel, reason } => journal.bypassed(load, &kernel, reason),
            Notice::Attached => journal.attached(),
            Notice::Exit { token } => arenas.collect(token, journal, &shim)?,
            Notice::Records { token, records } => {
                tool.inspect(|&tool| arenas.deliver(token, &records, tool));
            }
            Notice::Call { pid, call, record } => {
                tool.inspect(|tool| tool.call_record(pid, &call, &record));
            }
            Notice::Gap { pid, reason } => {
                tool.inspect(|tool| tool.gap(pid, &reason));
            }
        }
        shim.end(status)
    }

    pub fn finish(&self) -> Summary {
        let start = Instant::now();
        while self.conversations.load(SeqCst) > 0 && start.elapsed() < GRACE {
            thread::sleep(PAUSE);
        }
        let Judge { journal, arenas, cache, .. } = &self.judge;
        arenas.abandon(journal);
        cache.trim();
        journal.finish()
    }
}

/// Keeps a conversation in the server's count until it ends, also by a panic.
struct ConversationGuard(Arc<Server>);

impl Drop for ConversationGuard {
    fn drop(&mut self) {
        self.0.conversations.fetch_sub(1, SeqCst);
    }
}

fn bind(parent: &Path) -> Result<(UnixListener, Listening), Error> {
    let mut builder = tempfile::Builder::new();
    builder.prefix("sass2mlir-").permissions(Permissions::from_mode(0o700));
    let folder = builder.tempdir_in(parent).map_err(Error::at(parent))?;
    let socket = folder.path().join("socket");
    let listener = UnixListener::bind(&socket).map_err(Error::at(&socket))?;
    Ok((listener, Listening { socket, _folder: folder }))
}
