//! The command's side of one conversation with a shim.

use std::{io, sync::Mutex};

use sass_protocol::{Answer, Channel, Order, Status};

use crate::lock::lock;

/// One connection to a shim. It is locked, since any thread of a pass may ask for device memory.
pub struct Conversation(Mutex<Channel>);

impl Conversation {
    pub fn new(channel: Channel) -> Self {
        Self(channel.into())
    }

    pub fn ask(&self, order: &Order) -> io::Result<Answer<'static>> {
        let mut channel = lock(&self.0);
        channel.send(order)?;
        channel.receive()
    }

    /// For an order that gives bytes, or else the driver's error.
    pub fn ask_for_bytes(&self, order: &Order) -> io::Result<Result<Vec<u8>, Status>> {
        match self.ask(order)? {
            Answer::Bytes { bytes } => Ok(Ok(bytes.into_owned())),
            Answer::Status { status } => Ok(Err(status)),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    /// For an order that gives only the driver's result.
    pub fn ask_for_status(&self, order: &Order) -> io::Result<Status> {
        match self.ask(order)? {
            Answer::Status { status } => Ok(status),
            _ => Err(io::ErrorKind::InvalidData.into()),
        }
    }

    /// Lets the program go on, with `status` as the result of a load.
    pub fn end(self, status: Status) -> io::Result<()> {
        lock(&self.0).send(&Order::Done { status })
    }
}
