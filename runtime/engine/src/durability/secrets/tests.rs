use super::{conceal, placeholder, reveal};
use crate::{Catalogue, Declaration, Kind, Network, OperatorSpec, Package, Param, Parameter, Problem};
use crate::{StoreSpec, Type, Variable, VariableType};

fn catalogue() -> Catalogue {
    let text = |name| Parameter::new(name, Kind::Text, "");
    let declare = |kind| {
        Declaration::new(kind, "", |_| Err(Problem::new("not planned")))
            .with(Parameter::new("location", Kind::Path, "").positional())
            .with_all([text("user"), text("password"), text("token"), text("headers").secret()])
            .with(Parameter::new("when", Kind::Expr, ""))
    };
    [declare("in"), declare("out")].into_iter().collect()
}

fn expr(source: &str) -> Param {
    Param::Expr(source.into())
}

fn network(variables: &[(&str, Param)], operators: Vec<OperatorSpec>) -> Network {
    let variable = |value: &Param| Variable { ty: VariableType::Value(Type::String), value: value.clone() };
    let variables = variables.iter().map(|(name, value)| (name.to_string(), variable(value))).collect();
    let packages = [(String::new(), Package { variables, ..Package::default() })].into();
    Network { packages, operators, ..Network::default() }
}

/// The saved network after a restart, and the sinks that it has lost.
fn restart(before: &Network, today: &Network) -> (Network, Vec<String>) {
    let mut saved = conceal(before, &catalogue());
    assert!(!format!("{saved:?}").contains("quince"), "{saved:?}");
    let removed = reveal(&mut saved, today, &catalogue());
    (saved, removed)
}

#[test]
fn a_placeholder_keeps_only_the_fields() {
    for (secret, kept) in [("key=k&room={room}&n={n}", "•••{room}{n}"), (r#"A: {{"key":"k"}}"#, "•••")] {
        assert_eq!(placeholder(secret), kept);
        assert_eq!(placeholder(kept), kept);
    }
}

#[test]
fn each_way_to_write_a_secret_is_left_out_and_comes_back() {
    let variables = [
        ("key", "quince".into()),
        ("line", expr(r#""X-Key: " + key"#)),
        ("password", "".into()),
        ("hook", "https://h/a?key=quince".into()),
        ("hub", "mqtt://hub".into()),
    ];
    let source = |name, location: Param| OperatorSpec::new("in", name).param("location", location);
    let operators = vec![
        source("a", "mqtt://h/a?b".into()).param("password", "qu{quince}").param("user", "dsm"),
        source("b", expr(r#""http://h/b?key=" + key"#)).param("headers", expr("line")),
        source("c", expr("hook")).param("token", expr("password")),
        source("d", expr(r#"hub + "/password""#)).param("token", expr(r#"env("TOKEN")"#)),
    ];
    let mut network = network(&variables, operators);
    network.overrides.insert("password".into(), "quince".into());
    let options = [("password".to_string(), Param::from("quince"))];
    network.packages.get_mut("").unwrap().connections.insert("hub".into(), options.clone().into());
    network.store = Some(StoreSpec { package: String::new(), options: options.into() });
    assert_eq!(restart(&network, &network), (network.clone(), Vec::new()));
}

#[test]
fn a_variable_that_is_also_data_keeps_its_saved_value() {
    let with = |site: &str| {
        let sink = OperatorSpec::new("out", "sink").param("location", "http://h/").param("when", "room == site");
        network(&[("site", site.into())], vec![sink.param("headers", expr(r#""X: quince" + site"#))])
    };
    let (saved, removed) = restart(&with("north"), &with("south"));
    assert_eq!((&saved.packages, removed.len()), (&with("north").packages, 0));
    assert_eq!(saved.operators[0].params["headers"], "X: quincesouth".into());
}

#[test]
fn no_secret_goes_to_another_host_and_no_server_loses_its_token() {
    let at = |host: &str, secret: &str| {
        let spec = |kind, name| OperatorSpec::new(kind, name).param("location", expr("host"));
        let operators = vec![
            spec("in", "source").param("token", expr("key")).param("headers", secret),
            spec("out", "sink_with_login").input("source").param("password", expr("key")),
            spec("out", "sink_with_token").input("source").param("token", secret),
        ];
        network(&[("host", host.into()), ("key", secret.into())], operators)
    };
    let (saved, removed) = restart(&at("http://old", "quince"), &at("http://new", "medlar"));
    assert_eq!(removed, ["sink_with_token"]);
    let operators = format!("{:?}", saved.operators);
    assert!(["medlar", "key", "•••", "headers"].iter().all(|text| !operators.contains(text)), "{operators}");
    assert!(matches!(&saved.operators[0].params["token"], Param::Text(token) if token.len() == 16));

    let (saved, removed) = restart(&at("http://old", "quince"), &network(&[], Vec::new()));
    assert_eq!((saved.operators.len(), removed.len()), (1, 2));
}

#[test]
fn a_password_outlasts_an_edit_of_the_topic() {
    let at = |location| {
        network(&[], vec![OperatorSpec::new("in", "s").param("location", location).param("password", "quince")])
    };
    assert_eq!(restart(&at("mqtt://h/a"), &at("mqtt://h/b")).0, at("mqtt://h/a"));
    assert_ne!(restart(&at("mqtt://h/a"), &at("mqtt://h2/a")).0, at("mqtt://h/a"));
}

#[test]
fn a_literal_can_move_to_the_environment_and_a_released_checkpoint_stays_as_it_is() {
    let with = |password: Param| {
        network(&[], vec![OperatorSpec::new("out", "sink").param("location", "mqtt://h/a").param("password", password)])
    };
    let today = with(expr(r#"env("HUB")"#));
    assert_eq!(restart(&with("quince".into()), &today).0, today);
    let mut released = with("quince".into());
    assert!(reveal(&mut released, &today, &catalogue()).is_empty());
    assert_eq!(released, with("quince".into()));
}
