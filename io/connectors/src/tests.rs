//! What holds for every connector in the registry.

use crate::registry::{self, descriptions};
use dsm_formats::Direction;
use dsm_runtime::{CheckOptions, Declaration, Kind, Network, OperatorSpec, Param, Problem};

const DIRECTIONS: [Direction; 2] = [Direction::In, Direction::Out];

fn declaration(direction: Direction) -> Declaration {
    if direction == Direction::In { crate::input::declare() } else { crate::output::declare() }
}

/// The problems of an `in` or `out` at this location, with one option.
fn problems(direction: Direction, location: &str, option: &str, value: Param) -> Vec<Problem> {
    let source = |name| OperatorSpec::new("in", name).declare(&["int n"]);
    let tried = if direction == Direction::In { source("it") } else { OperatorSpec::new("out", "it").input("s") };
    let operators = vec![source("s").param("location", "-"), tried.param("location", location).param(option, value)];
    let network = Network { operators, ..Network::default() };
    dsm_runtime::check(&network, &crate::catalogue(), &CheckOptions::default()).problems
}

#[test]
fn no_two_connectors_share_a_scheme() {
    let schemes: Vec<String> = registry::schemes().map(|(scheme, _)| scheme.to_string()).collect();
    assert!(schemes.contains(&"`mqtts://`".into()));
    for scheme in &schemes {
        assert_eq!(schemes.iter().filter(|other| *other == scheme).count(), 1, "{scheme}");
    }
}

#[test]
fn connectors_that_share_an_option_agree_on_its_kind_and_take_none_of_the_formats() {
    for direction in DIRECTIONS {
        let declaration = declaration(direction);
        let of_formats: Vec<_> = dsm_formats::Format::all().flat_map(|format| format.parameters(direction)).collect();
        for (connector, description) in descriptions(direction) {
            for option in description.options {
                let place = format!("`{}` of {}", option.name, connector.name());
                let declared = declaration.parameter(&option.name).unwrap();
                assert_eq!((declared.kind, declared.positional), (option.kind, option.positional), "{place}");
                assert!(declared.group.is_some() && !option.required, "{place} would bind every connector");
                assert!(of_formats.iter().all(|other| other.name != option.name), "{place} is a format's");
            }
        }
    }
}

/// Every declared default is part of the fingerprint of every `in` or `out`, and a position shifts those after it.
#[test]
fn a_new_option_changes_no_fingerprint_and_no_position() {
    let defaults = |direction| {
        let parameters = declaration(direction).parameters.into_iter();
        let mut all: Vec<_> = parameters.filter_map(|it| Some(format!("{}: {}", it.name, it.default?))).collect();
        all.sort();
        all
    };
    assert_eq!(defaults(Direction::In), ["header: true", "listen: false", "retained: false"]);
    assert_eq!(defaults(Direction::Out), ["append: false", "header: true", "listen: false", "retain: false"]);
    let positions = |direction| -> Vec<String> {
        declaration(direction).parameters.into_iter().filter(|it| it.positional).map(|it| it.name).collect()
    };
    assert_eq!(positions(Direction::In), ["location", "host", "port"]);
    assert_eq!(positions(Direction::Out), ["location"]);
}

#[test]
fn every_option_of_another_connector_is_refused_with_the_name_of_its_owner() {
    let value = |kind| match kind {
        Kind::Bool => Param::Bool(true),
        Kind::Word(words) => Param::Text(words[0].into()),
        Kind::Text | Kind::Path => Param::Text("a".into()),
        Kind::Duration | Kind::DurationOrNever => Param::Expr("1s".into()),
        _ => Param::Int(1),
    };
    for direction in DIRECTIONS {
        for (connector, own) in descriptions(direction) {
            let location = match connector.schemes()[0] {
                crate::location::Scheme::Standard => "-".into(),
                scheme => scheme.name().map_or("a.csv".into(), |name| format!("{name}://127.0.0.1:1")),
            };
            for (owner, other) in descriptions(direction) {
                let foreign = other.options.iter().filter(|option| own.options.iter().all(|it| it.name != option.name));
                // A host or a port chooses its own connector.
                for option in foreign.filter(|option| !option.positional) {
                    let found = problems(direction, &location, &option.name, value(option.kind));
                    let text = found.iter().map(ToString::to_string).collect::<String>();
                    let refusal = format!("`{}` does not apply to", option.name);
                    assert!(text.contains(&refusal) && text.contains(owner.name()), "{location}: {text}");
                }
            }
        }
    }
}

#[test]
fn a_refused_option_says_where_it_belongs() {
    let refusal = |location, option| problems(Direction::Out, location, option, Param::Text("a".into()))[0].to_string();
    let of_a_file = refusal("a.csv", "ca");
    assert!(of_a_file.starts_with("`it`, ca: `ca` does not apply to a file; it is for H"), "{of_a_file}");
    assert!(["HTTP, Kafka", "MQTT"].iter().all(|owner| of_a_file.contains(owner)), "{of_a_file}");
    assert_eq!(refusal("mqtt://127.0.0.1/a", "ca"), "`it`, ca: `ca` does not apply to `mqtt://`; it is for `mqtts://`");
}

#[test]
fn every_connector_declares_its_guarantees() {
    for (connector, description) in DIRECTIONS.into_iter().flat_map(descriptions) {
        assert!(!description.guarantees.is_empty(), "{} declares no guarantee", connector.name());
    }
}
