//! Which points are read in one request.

use super::point::{ModbusPoint, Table};
use tokio_modbus::Request;

/// The protocol's limits for one read.
const MAX_REGISTERS: u32 = 125;
const MAX_BITS: u32 = 2000;

/// Points of one table, in order of their addresses, each with its position in the source.
#[derive(Clone, Debug)]
pub(super) struct Block(pub Vec<(usize, ModbusPoint)>);

impl Block {
    /// The fewest blocks that skip at most `widest_gap` addresses at a time. No point lies in two, so none is torn.
    pub fn group(mut points: Vec<(usize, ModbusPoint)>, widest_gap: u32) -> Vec<Self> {
        points.sort_by_key(|(_, point)| (point.table, point.address));
        let mut blocks: Vec<Self> = Vec::new();
        for (position, point) in points {
            match blocks.last_mut().filter(|block| block.has_room_for(&point, widest_gap)) {
                Some(block) => block.0.push((position, point)),
                None => blocks.push(Self(vec![(position, point)])),
            }
        }
        blocks
    }

    fn has_room_for(&self, point: &ModbusPoint, widest_gap: u32) -> bool {
        let limit = if point.table.holds_bits() { MAX_BITS } else { MAX_REGISTERS };
        point.table == self.table()
            && u32::from(point.address).saturating_sub(self.end()) <= widest_gap
            && point.end() - u32::from(self.start()) <= limit
    }

    fn table(&self) -> Table {
        self.0[0].1.table
    }

    pub fn start(&self) -> u16 {
        self.0[0].1.address
    }

    fn end(&self) -> u32 {
        self.0.iter().map(|(_, point)| point.end()).max().unwrap_or_default()
    }

    pub fn count(&self) -> u16 {
        (self.end() - u32::from(self.start())) as u16
    }

    pub fn request(&self) -> Request<'static> {
        match self.table() {
            Table::Holding => Request::ReadHoldingRegisters(self.start(), self.count()),
            Table::Input => Request::ReadInputRegisters(self.start(), self.count()),
            Table::Coil => Request::ReadCoils(self.start(), self.count()),
            Table::Discrete => Request::ReadDiscreteInputs(self.start(), self.count()),
        }
    }

    /// The parts between its gaps, if it has any.
    pub fn without_gaps(&self) -> Option<Vec<Self>> {
        Some(Self::group(self.0.clone(), 0)).filter(|parts| parts.len() > 1)
    }

    /// Its halves, unless it has one point.
    pub fn halves(&self) -> Option<Vec<Self>> {
        let (first, second) = self.0.split_at(self.0.len() / 2);
        (!first.is_empty()).then(|| vec![Self(first.into()), Self(second.into())])
    }
}
