mod disk;
mod following;
mod recovery;
mod stamped;

use super::placement::{Cause, Placement};
use super::{Folder, Rows, Span, Step, columns};
use dsm_runtime::{Field, Schema, Type, Value, time};

/// The tuples that can be read, each with its number, and the reports of those that cannot.
fn read(folder: &Folder, span: Span) -> (Vec<(u64, Vec<u8>)>, Vec<String>) {
    let (mut scan, mut tuples, mut losses) = (folder.scan(span).unwrap(), Vec::new(), Vec::new());
    while let Some(step) = scan.step().unwrap() {
        match step {
            Step::Rows(rows) => tuples.extend(rows.iter().map(|(number, tuple)| (number, tuple.bytes().to_vec()))),
            Step::Lost(loss) => losses.push(loss.to_string()),
            Step::Skipped { .. } => {}
        }
    }
    (tuples, losses)
}

fn random_value(random: &mut fastrand::Rng, ty: Type, wild: bool) -> Value<'static> {
    match ty {
        _ if random.u8(..8) == 0 => Value::Null,
        Type::Int | Type::Duration if wild => Value::Int([i64::MIN, i64::MAX, random.i64(..)][random.usize(..3)]),
        Type::Int | Type::Duration => Value::Int(random.i64(-9..9)),
        Type::Float if wild => Value::float([-0.0, 1e300, 5e-324, f64::from_bits(random.u64(..))][random.usize(..4)]),
        Type::Float => Value::Float(f64::from(random.i32(-9999..9999)) / [1.0, 10.0, 1000.0][random.usize(..3)]),
        Type::Bool => Value::Bool(random.bool()),
        Type::Time => Value::Time(random.i64(time::MIN..=time::MAX)),
        Type::String | Type::Iri => Value::text(["", "hall", "ü\0\n"][random.usize(..3)]),
        Type::Bytes => Value::bytes(&random.u64(..).to_le_bytes()[random.usize(..=8)..]),
        Type::List(item) => Value::list((0..random.usize(..4)).map(|_| random_value(random, item.ty(), wild))),
        Type::Record(members) => {
            Value::record(members, members.all().iter().map(|member| random_value(random, member.ty, wild)))
        }
    }
}

#[test]
fn columns_give_back_the_same_bytes_and_never_panic() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let nested = ["[float]", "[{ time at; [string] notes; }]"].map(|ty| dsm_runtime::expr::parse_type(ty).unwrap());
        let types = [&Type::ALL[..], &nested].concat();
        let fields =
            (0..random.usize(..6)).map(|index| Field::new(format!("f{index}"), types[random.usize(..types.len())]));
        let schema = Schema::new(fields).unwrap();
        let mut rows = Rows::new(seed, &schema);
        for _ in 0..random.usize(1..40) {
            if random.u8(..9) == 0 {
                rows.mark(random.i64(0..99));
            }
            if random.u8(..4) < seed as u8 % 5 {
                let cause = [Cause::AtStamp, Cause::After(random.i64(-9..9999)), Cause::Unknown, Cause::CutShort];
                rows.place(Placement { lag: random.i64(-2000..99_999), cause: cause[random.usize(..4)] });
            }
            let mut writer = rows.write(random.i64(time::MIN..=time::MAX));
            for field in schema.payload() {
                writer.push(&random_value(&mut random, field.ty, seed % 2 == 0));
            }
        }
        let mut packed = columns::pack(&rows).unwrap();
        assert_eq!(columns::unpack(&packed, seed, &schema), Some(rows), "seed {seed}");
        for _ in 0..20 {
            let at = random.usize(..packed.len());
            packed[at] = random.u8(..);
            if let Some(rows) = columns::unpack(&packed, seed, &schema) {
                assert!(rows.iter().all(|(_, tuple)| tuple.values(&schema).count() == schema.fields().len()));
            }
        }
    }
}
