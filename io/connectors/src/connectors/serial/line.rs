//! A port's settings, how it is opened, and how a task waits for it.

use dsm_runtime::{Args, Kind, Parameter, Problem};
use rustix::fs::{FlockOperation, flock};
use rustix::termios::{self, ControlModes, InputModes, OptionalActions};
use serial2::{CharSize, KeepSettings, Parity, SerialPort, StopBits};
use std::io;
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Duration;
use tokio::io::Join;
use tokio::net::unix::pipe;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct LineSettings {
    pub baud: u32,
    data_bits: CharSize,
    parity: Parity,
    stop_bits: StopBits,
}

impl Default for LineSettings {
    fn default() -> Self {
        Self { baud: Self::USUAL_BAUD, data_bits: CharSize::Bits8, parity: Parity::None, stop_bits: StopBits::One }
    }
}

impl LineSettings {
    pub const USUAL_BAUD: u32 = 9600;

    pub fn parameters() -> [Parameter; 4] {
        [
            Parameter::new("baud", Kind::Int, "The speed of a serial line. By default it is 9600, or 115200 for `p1`."),
            Parameter::new("data_bits", Kind::Int, "The bits of a character, from 5 to 8. By default there are 8."),
            Parameter::new("parity", Kind::Word(&["none", "even", "odd"]), "The parity bit. By default there is none."),
            Parameter::new("stop_bits", Kind::Int, "The stop bits, 1 or 2. By default there is 1."),
        ]
    }

    pub fn is_given(args: &Args<'_>) -> bool {
        Self::parameters().iter().any(|option| args.is_given(&option.name))
    }

    pub fn from_args(args: &Args<'_>, usual_baud: u32) -> Result<Self, Problem> {
        let data_bits = args.count("data_bits", 5..=8)?.and_then(|bits| CharSize::try_from(bits as u8).ok());
        Ok(Self {
            baud: args.count("baud", 50..=12_000_000)?.map_or(usual_baud, |baud| baud as u32),
            data_bits: data_bits.unwrap_or(CharSize::Bits8),
            parity: args.text("parity").and_then(|name| name.parse().ok()).unwrap_or(Parity::None),
            stop_bits: if args.count("stop_bits", 1..=2)? == Some(2) { StopBits::Two } else { StopBits::One },
        })
    }

    /// How long one byte takes, with its start bit.
    pub fn character_time(&self) -> Duration {
        let bits = 1 + self.data_bits.as_u8() + u8::from(self.parity != Parity::None) + self.stop_bits.as_u8();
        Duration::from_secs(bits.into()) / self.baud
    }

    pub(super) fn apply(&self, port: &SerialPort) -> io::Result<()> {
        let mut settings = port.get_configuration()?;
        settings.set_raw();
        settings.set_baud_rate(self.baud)?;
        settings.set_char_size(self.data_bits);
        settings.set_parity(self.parity);
        settings.set_stop_bits(self.stop_bits);
        port.set_configuration(&settings).map_err(|error| {
            let Self { baud, data_bits, parity, .. } = self;
            let wanted = format!("{baud} baud, {data_bits} data bits and parity {parity}");
            io::Error::new(error.kind(), format!("the port does not take {wanted}: {error}"))
        })?;
        // A damaged byte then comes as a NUL, which spoils its message. Dropped, it would change a number.
        let mut modes = termios::tcgetattr(port)?;
        modes.input_modes = (modes.input_modes | InputModes::INPCK) - InputModes::IGNPAR;
        modes.control_modes |= ControlModes::CLOCAL | ControlModes::CREAD;
        Ok(termios::tcsetattr(port, OptionalActions::Now, &modes)?)
    }
}

/// Two readers of a port would each get some of its bytes, so it is locked before anything is changed.
pub(crate) fn open(path: &Path, settings: LineSettings) -> io::Result<SerialPort> {
    let port =
        SerialPort::open(path, KeepSettings).map_err(|error| match rustix::io::Errno::from_io_error(&error) {
            Some(rustix::io::Errno::NOTTY) => io::Error::other("it is no serial port"),
            Some(rustix::io::Errno::ACCESS) => {
                io::Error::other("permission denied; the user may need the group `dialout`")
            }
            _ => error,
        })?;
    flock(&port, FlockOperation::NonBlockingLockExclusive).map_err(|_| io::Error::other("the port is in use"))?;
    settings.apply(&port)?;
    Ok(port)
}

/// The port for a task. A terminal is waited for in the same way as a pipe.
pub(crate) fn for_task(port: &SerialPort) -> io::Result<Join<pipe::Receiver, pipe::Sender>> {
    let receiver = pipe::Receiver::from_owned_fd_unchecked(port.as_fd().try_clone_to_owned()?)?;
    let sender = pipe::Sender::from_owned_fd_unchecked(port.as_fd().try_clone_to_owned()?)?;
    Ok(tokio::io::join(receiver, sender))
}
