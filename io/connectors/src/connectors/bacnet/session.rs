//! Requests to one device, in the sizes and with the services that it takes. Nothing is broadcast.

use super::options::DeviceOptions;
use super::point::{Reference, has_bit, spelt};
use crate::device::Outage;
use bacnet_client::client::BACnetClient;
use bacnet_encoding::primitives::decode_application_value;
use bacnet_transport::bip::BipTransport;
use bacnet_types::constructed::{PropertyReference, ReadAccessSpecification};
use bacnet_types::enums::{AbortReason, ErrorCode, ObjectType, PropertyIdentifier, RejectReason};
use bacnet_types::error::{Error, RemoteError};
use bacnet_types::primitives::{ObjectIdentifier, PropertyValue};
use std::net::{Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket};
use std::sync::Arc;
use std::{fmt, io};

/// The sizes of a message that every device takes, and that BACnet/IP carries at most.
const SMALLEST_APDU: usize = 50;
const LARGEST_APDU: usize = 1476;
/// What an answer needs for its header, for each object, and for a property that holds a number.
const HEADER_BYTES: usize = 4;
const OBJECT_BYTES: usize = 7;
const NUMBER_BYTES: usize = 11;
/// A guess at what one needs that may hold text.
const TEXT_BYTES: usize = 48;
/// The bit of ReadPropertyMultiple among the services that a device supports.
const READS_MULTIPLE_BIT: usize = 14;
/// The library answers one question about its network by broadcast. This keeps that on the machine.
const NO_BROADCAST: Ipv4Addr = Ipv4Addr::new(127, 255, 255, 255);
/// Each subscription is answered with a notification at once, so many can come together.
const WAITING_NOTIFICATIONS: usize = 256;

/// Why a device that is there has not done what was asked.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Refusal {
    Error(ErrorCode),
    Rejected(RejectReason),
    Aborted(AbortReason),
    Unreadable(&'static str),
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error(code) => write!(f, "the answer is the error {}", spelt(code)),
            Self::Rejected(reason) => write!(f, "the device rejects the request: {}", spelt(reason)),
            Self::Aborted(reason) => write!(f, "the device aborts the request: {}", spelt(reason)),
            Self::Unreadable(cause) => f.write_str(cause),
        }
    }
}

/// A property's value, or why the device gives none.
pub(super) type Property = Result<PropertyValue, Refusal>;

/// Tells a refusal from an outage.
pub(super) fn sorted<T>(outcome: Result<T, Error>) -> Result<Result<T, Refusal>, Outage> {
    let refusal = match outcome {
        Ok(value) => return Ok(Ok(value)),
        Err(Error::Timeout(_) | Error::Remote(RemoteError::Abort { reason: AbortReason::TSM_TIMEOUT })) => {
            return Err(Outage::Unreachable("no answer".into()));
        }
        Err(Error::Remote(RemoteError::Error { code, .. }) | Error::Structured { code, .. }) => Refusal::Error(code),
        Err(Error::Remote(RemoteError::Reject { reason })) => Refusal::Rejected(reason),
        Err(Error::Remote(RemoteError::Abort { reason })) => Refusal::Aborted(reason),
        Err(Error::Decoding(_) | Error::BufferTooShort { .. } | Error::Range(_)) => {
            Refusal::Unreadable("the answer is malformed")
        }
        Err(error) => return Err(Outage::Unreachable(error.to_string())),
    };
    Ok(Err(refusal))
}

pub(super) fn decode(bytes: &[u8]) -> Property {
    match decode_application_value(bytes, 0) {
        Ok((value, end)) if end == bytes.len() => Ok(value),
        _ => Err(Refusal::Unreadable("it is no single value; an item of a list is read as in `priority-array[8]`")),
    }
}

pub(super) struct Session {
    pub client: Arc<BACnetClient<BipTransport>>,
    /// The device's IP address and port.
    pub address: [u8; 6],
    pub device: ObjectIdentifier,
    /// How many bytes an answer is planned to have at most.
    room: usize,
    reads_multiple: bool,
}

impl Session {
    /// Makes sure that the right device is at the address, and asks what it can do. A request is sent up to twice.
    pub async fn open(options: &DeviceOptions) -> Result<Self, Outage> {
        Self::with_retries(options, 1).await
    }

    /// The same, but each request is sent once, since a write could be stale by the second time.
    pub async fn open_for_writes(options: &DeviceOptions) -> Result<Self, Outage> {
        Self::with_retries(options, 0).await
    }

    async fn with_retries(options: &DeviceOptions, retries: u8) -> Result<Self, Outage> {
        let unreachable = |error: &dyn fmt::Display| Outage::Unreachable(format!("cannot connect: {error}"));
        let (peer, own) = route(&options.authority).await.map_err(|error| unreachable(&error))?;
        let builder = BACnetClient::bip_builder()
            .interface(own)
            .port(0)
            .broadcast_address(NO_BROADCAST)
            .apdu_timeout_ms(options.timeout.as_millis() as u64)
            .apdu_retries(retries)
            .cov_channel_capacity(WAITING_NOTIFICATIONS);
        let client = Arc::new(builder.build().await.map_err(|error| unreachable(&error))?);
        let device =
            ObjectIdentifier::new(ObjectType::DEVICE, options.instance).map_err(|error| unreachable(&error))?;
        let mut address = [0; 6];
        address[..4].copy_from_slice(&peer.ip().octets());
        address[4..].copy_from_slice(&peer.port().to_be_bytes());
        let mut session = Self { client, address, device, room: SMALLEST_APDU, reads_multiple: true };
        session.introduce().await?;
        Ok(session)
    }

    async fn introduce(&mut self) -> Result<(), Outage> {
        self.device = match self.read_own(PropertyIdentifier::OBJECT_IDENTIFIER).await? {
            Ok(PropertyValue::ObjectIdentifier(device)) => device,
            Err(_) if self.device.instance_number() == ObjectIdentifier::WILDCARD_INSTANCE => {
                return Err(Outage::Unreachable(
                    "the device does not tell its number, so add that, as in `/1234`".into(),
                ));
            }
            Err(Refusal::Error(ErrorCode::UNKNOWN_OBJECT)) => {
                return Err(Outage::Unreachable("the device at this address has another number".into()));
            }
            Err(refusal) => return Err(Outage::Garbled(format!("the device does not say which it is: {refusal}"))),
            Ok(_) => return Err(Outage::Garbled("the device does not say which it is".into())),
        };
        if let Ok(PropertyValue::Unsigned(size)) = self.read_own(PropertyIdentifier::MAX_APDU_LENGTH_ACCEPTED).await? {
            self.room = usize::try_from(size).unwrap_or(LARGEST_APDU).clamp(SMALLEST_APDU, LARGEST_APDU);
        }
        if let Ok(services) = self.read_own(PropertyIdentifier::PROTOCOL_SERVICES_SUPPORTED).await? {
            self.reads_multiple = has_bit(&services, READS_MULTIPLE_BIT);
        }
        Ok(())
    }

    /// Reads a property of the device itself.
    pub async fn read_own(&self, property: PropertyIdentifier) -> Result<Property, Outage> {
        self.read(Reference::new(self.device, property)).await
    }

    pub async fn read(&self, Reference { object, property, index }: Reference) -> Result<Property, Outage> {
        let answer = sorted(self.client.read_property(&self.address, object, property, index).await)?;
        Ok(answer.and_then(|answer| decode(&answer.property_value)))
    }

    /// Gives a property for each reference. A request that is refused as a whole is halved, down to single reads.
    pub async fn read_all(&mut self, references: &[Reference]) -> Result<Vec<Property>, Outage> {
        let mut properties = Vec::with_capacity(references.len());
        let mut most = usize::MAX;
        while let rest @ [first, ..] = &references[properties.len()..] {
            let part = &rest[..self.fitting(rest).min(most)];
            if part.len() == 1 {
                properties.push(self.read(*first).await?);
                most = usize::MAX;
                continue;
            }
            match self.read_multiple(part).await? {
                Ok(read) => properties.extend(read),
                Err(Refusal::Rejected(RejectReason::UNRECOGNIZED_SERVICE)) => self.reads_multiple = false,
                Err(Refusal::Aborted(_) | Refusal::Rejected(_)) if self.room > SMALLEST_APDU => self.room /= 2,
                Err(_) => most = part.len() / 2,
            }
        }
        Ok(properties)
    }

    /// How many of these go in one request. A request is shorter than its answer.
    fn fitting(&self, references: &[Reference]) -> usize {
        if !self.reads_multiple {
            return 1;
        }
        let sizes = references.chunk_by(|a, b| a.object == b.object).flat_map(|of_object| {
            let size =
                |(at, reference): (usize, &Reference)| answer_bytes(reference) + if at == 0 { OBJECT_BYTES } else { 0 };
            of_object.iter().enumerate().map(size)
        });
        let totals = sizes.scan(HEADER_BYTES, |total, size| {
            *total += size;
            Some(*total)
        });
        totals.take_while(|total| *total <= self.room).count().max(1)
    }

    async fn read_multiple(&self, references: &[Reference]) -> Result<Result<Vec<Property>, Refusal>, Outage> {
        let property =
            |it: &Reference| PropertyReference { property_identifier: it.property, property_array_index: it.index };
        let specification = |of_object: &[Reference]| ReadAccessSpecification {
            object_identifier: of_object[0].object,
            list_of_property_references: of_object.iter().map(property).collect(),
        };
        let specifications = references.chunk_by(|a, b| a.object == b.object).map(specification).collect();
        let answer = sorted(self.client.read_property_multiple(&self.address, specifications).await)?;
        Ok(answer.map(|answer| {
            let find = |reference: &Reference| {
                let of_object =
                    answer.list_of_read_access_results.iter().filter(|it| it.object_identifier == reference.object);
                let mut results = of_object.flat_map(|of_object| &of_object.list_of_results);
                let found = results.find(|it| {
                    it.property_identifier == reference.property && it.property_array_index == reference.index
                });
                match found.map(|result| (&result.property_value, result.error)) {
                    Some((_, Some((_, code)))) => Err(Refusal::Error(code)),
                    Some((Some(bytes), None)) => decode(bytes),
                    _ => Err(Refusal::Unreadable("the answer leaves it out")),
                }
            };
            references.iter().map(find).collect()
        }))
    }
}

fn answer_bytes(reference: &Reference) -> usize {
    match reference.property {
        PropertyIdentifier::OBJECT_NAME | PropertyIdentifier::DESCRIPTION => TEXT_BYTES,
        _ if reference.object.object_type() == ObjectType::CHARACTERSTRING_VALUE => TEXT_BYTES,
        _ => NUMBER_BYTES + if reference.index.is_some() { 3 } else { 0 },
    }
}

/// The device's address, and the one from which this machine reaches it. The system refuses a broadcast address here.
async fn route(authority: &str) -> io::Result<(SocketAddrV4, Ipv4Addr)> {
    let version_4 = |address| if let SocketAddr::V4(address) = address { Some(address) } else { None };
    let missing = || io::Error::other("the host has no IPv4 address");
    let peer = tokio::net::lookup_host(authority).await?.find_map(version_4).ok_or_else(missing)?;
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    socket.connect(peer)?;
    Ok((peer, *version_4(socket.local_addr()?).ok_or_else(missing)?.ip()))
}
