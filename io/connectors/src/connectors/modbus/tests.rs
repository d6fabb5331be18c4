//! Registers, blocks and declarations, with no device.

use super::blocks::Block;
use super::point::{ModbusPoint, Table};
use super::register::{RegisterType, WordOrder};
use dsm_runtime::{CheckOptions, Network, OperatorSpec, Param, Value};

fn ty(name: &str) -> RegisterType {
    RegisterType::named(name, (name == "text").then_some(2)).unwrap()
}

#[test]
fn values_lie_in_registers_with_the_high_word_first_or_last() {
    for (name, value, words) in [
        ("u16", Value::Int(65_535), &[0xFFFF][..]),
        ("i16", Value::Int(-2), &[0xFFFE]),
        ("u32", Value::Int(0x8001_0002), &[0x8001, 2]),
        ("i32", Value::Int(-65_536), &[0xFFFF, 0]),
        ("u64", Value::Int(0x0001_0002_0003_0004), &[1, 2, 3, 4]),
        ("i64", Value::Int(i64::MIN), &[0x8000, 0, 0, 0]),
        ("f32", Value::Float(230.1), &[0x4366, 0x199A]),
        ("f64", Value::Float(-1.5), &[0xBFF8, 0, 0, 0]),
    ] {
        let reversed: Vec<u16> = words.iter().rev().copied().collect();
        for (order, words) in [(WordOrder::HighFirst, words), (WordOrder::LowFirst, &reversed)] {
            assert_eq!(ty(name).encode(&value, order).unwrap(), words, "{name}");
            assert_eq!(ty(name).decode(words, order).unwrap(), value, "{name}");
        }
    }
    assert_eq!(ty("text").encode(&Value::text("ABC"), WordOrder::LowFirst).unwrap(), [0x4142, 0x4300]);
    assert_eq!(ty("text").decode(&[0x4120, 0x0043], WordOrder::LowFirst).unwrap(), Value::text("A"));
}

#[test]
fn nothing_is_wrapped_or_cut_to_fit() {
    for (name, value) in [
        ("u16", Value::Int(65_536)),
        ("u16", Value::Int(-1)),
        ("i16", Value::Int(32_768)),
        ("i16", Value::Int(-32_769)),
        ("u32", Value::Float(6.5)),
        ("i64", Value::Float(1e300)),
        ("u64", Value::Int(-1)),
        ("f32", Value::Float(1e39)),
        ("text", Value::text("ABCDE")),
    ] {
        assert!(ty(name).encode(&value, WordOrder::HighFirst).is_err(), "{value} in {name}");
    }
    assert_eq!(ty("u16").encode(&Value::Float(1.1 * 100.0), WordOrder::HighFirst).unwrap(), [110]);
    assert!(ty("u64").decode(&[0xFFFF; 4], WordOrder::HighFirst).is_err());
    assert_eq!(ty("f32").decode(&[0x7FC0, 0], WordOrder::HighFirst), Ok(Value::Null));
}

#[test]
fn blocks_hold_each_point_once_and_whole_within_the_limits() {
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..200 {
        let base = random.choice([0, 65_100]).unwrap();
        let mut point = |_| {
            let table = random.choice([Table::Holding, Table::Input, Table::Coil]).unwrap();
            let name = if table.holds_bits() { "u16" } else { random.choice(RegisterType::NAMES).unwrap() };
            ModbusPoint::new(table, base + random.i64(0..=432), ty(name), WordOrder::HighFirst).unwrap()
        };
        let points: Vec<(usize, ModbusPoint)> = (0..40).map(&mut point).enumerate().collect();
        let whole = Block::group(points, u32::MAX);
        let split = |block: &Block| block.without_gaps().or_else(|| block.halves()).unwrap_or(vec![block.clone()]);
        for blocks in [whole.iter().flat_map(split).collect(), whole] {
            let mut positions: Vec<usize> = blocks.iter().flat_map(|block| &block.0).map(|(at, _)| *at).collect();
            positions.sort_unstable();
            assert!(positions.into_iter().eq(0..40));
            for block in blocks {
                let table = block.0[0].1.table;
                let end = u32::from(block.start()) + u32::from(block.count());
                assert!(block.count() <= 125 || table.holds_bits());
                assert!(
                    block.0.iter().all(|(_, it)| it.table == table && it.address >= block.start() && it.end() <= end)
                );
            }
        }
    }
}

#[test]
fn neighbours_share_a_request_up_to_125_registers() {
    let counts = |last| {
        let point = |address| ModbusPoint::new(Table::Holding, address, ty("u32"), WordOrder::HighFirst).unwrap();
        Block::group(vec![(0, point(last)), (1, point(100))], u32::MAX).iter().map(Block::count).collect::<Vec<_>>()
    };
    assert_eq!(counts(223), [125]);
    assert_eq!(counts(224), [2, 2]);
}

#[test]
fn a_mistake_in_a_declaration_or_a_location_names_its_cause() {
    for (field, location, cause) in [
        ("float w", "host/1", "does not say which register"),
        ("float w from holding(400001)", "host/1", "from 0 to 65535"),
        ("float w from holding(65535, f32)", "host/1", "from 0 to 65534"),
        ("float w from holding(1, f23)", "host/1", "unknown register type `f23`"),
        ("float w from holdnig(1)", "host/1", "did you mean `holding`"),
        ("int w from holding(1, f32)", "host/1", "expected an int"),
        ("string w from holding(1, text)", "host/1", "needs its number of registers"),
        ("int w from holding(1, unknown: 70000)", "host/1", "does not fit"),
        ("bool w from coil(1, u16)", "host/1", "takes only an address"),
        ("int w = 1", "host/1", "reads anything"),
        ("int w from input(1)", "host", "needs a unit's number"),
        ("int w from input(1)", "host/1/holding/3", "only the unit's number"),
        ("int w from input(1)", "/dev/ttyS0/0", "broadcast"),
    ] {
        let source =
            OperatorSpec::new("in", "s").declare(&[field]).param("location", format!("modbus://{location}").as_str());
        let network =
            Network { operators: vec![source.param("every", Param::Expr("1s".into()))], ..Network::default() };
        let problems = dsm_runtime::check(&network, &crate::catalogue(), &CheckOptions::default()).problems;
        assert!(problems.iter().any(|problem| problem.to_string().contains(cause)), "{field}: {problems:?}");
    }
}
