//! The way to the command.

use std::{
    env,
    ffi::OsStr,
    fs, io,
    os::unix::{ffi::OsStrExt, net::UnixStream},
    path::PathBuf,
    sync::OnceLock,
};

use crate::{
    names::{Mode, SESSION_VARIABLE},
    protocol::{Channel, Notice, Order},
    system,
};

/// What the command asks of this process.
pub struct Settings {
    pub(crate) mode: Mode,
    /// What the other side of the [`Tool`](crate::Tool) gave it, or zero.
    pub argument: u32,
    socket: PathBuf,
}

/// The settings, which are read once.
pub fn settings() -> &'static Settings {
    static SETTINGS: OnceLock<Settings> = OnceLock::new();
    SETTINGS.get_or_init(|| {
        let value = env::var_os(SESSION_VARIABLE).map(|value| value.as_bytes().to_vec());
        let value = value.or_else(value_at_start).unwrap_or_default();
        // A process that has lost the variable cannot know the policy, and assumes the worst.
        parse(&value).unwrap_or(Settings { mode: Mode::Enforce, argument: 0, socket: "".into() })
    })
}

fn parse(value: &[u8]) -> Option<Settings> {
    let mut fields = value.splitn(3, |&byte| byte == b':');
    let (name, argument, socket) = (fields.next()?, fields.next()?, fields.next()?);
    Some(Settings {
        mode: Mode::ALL.into_iter().find(|mode| mode.name().as_bytes() == name)?,
        argument: str::from_utf8(argument).ok()?.parse().ok()?,
        socket: OsStr::from_bytes(socket).into(),
    })
}

/// The variable as the process got it, for programs that clear their environment.
fn value_at_start() -> Option<Vec<u8>> {
    let environment = fs::read("/proc/self/environ").ok()?;
    let prefix = format!("{SESSION_VARIABLE}=");
    let mut entries = environment.split(|&byte| byte == 0);
    entries.find_map(|entry| entry.strip_prefix(prefix.as_bytes())).map(<[u8]>::to_vec)
}

/// Opens a conversation with `notice`.
pub(crate) fn call(notice: &Notice) -> io::Result<Channel> {
    let stream = loop {
        match UnixStream::connect(&settings().socket) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => break result?,
        }
    };
    // Once the command is gone, anyone could listen at its path.
    if !system::is_trusted_peer(&stream) {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    let mut channel = Channel::new(stream);
    channel.send(notice)?;
    Ok(channel)
}

/// Tells the command, and waits until it is logged. With the command gone, nobody is left to tell.
pub fn tell(notice: &Notice) {
    let _ = call(notice).and_then(|mut channel| channel.receive::<Order>());
}
