//! The kernel's device events. Unlike udev's, they reach a pod that has a network namespace of its own.

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use rustix::net::netlink::{KOBJECT_UEVENT, SocketAddrNetlink};
use rustix::net::{AddressFamily, SocketFlags, SocketType, sockopt};
use tokio::io::Interest;

use super::{News, Source};
use crate::node::Number;

const KERNEL_GROUP: u32 = 1;
/// Room for some thousand events. The kernel allocates only what is queued.
const QUEUE_BYTES: usize = 4 << 20;

pub(super) struct Uevents {
    socket: OwnedFd,
    pub source: Source,
}

impl Uevents {
    pub fn subscribe() -> io::Result<Self> {
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let socket = rustix::net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, flags, Some(KOBJECT_UEVENT))?;
        // This takes privilege. Without it the queue overflows sooner, which `drain` notices.
        let _ = sockopt::set_socket_recv_buffer_size_force(&socket, QUEUE_BYTES);
        rustix::net::bind(&socket, &SocketAddrNetlink::new(0, KERNEL_GROUP))?;
        Ok(Self { source: Source::new(&socket, Interest::READABLE)?, socket })
    }

    pub fn drain(&self, news: &mut News) {
        let mut message = [0; 8192];
        loop {
            match rustix::io::read(&self.socket, &mut message) {
                Ok(length) => news.announced.extend(block_device(&String::from_utf8_lossy(&message[..length]))),
                Err(Errno::NOBUFS) => news.lost = true,
                Err(_) => return,
            }
        }
    }
}

fn block_device(message: &str) -> Option<Number> {
    let value = |key| message.split('\0').find_map(|field| field.strip_prefix(key));
    value("SUBSYSTEM=").filter(|subsystem| *subsystem == "block")?;
    Number::parse(&format!("{}:{}", value("MAJOR=")?, value("MINOR=")?))
}
