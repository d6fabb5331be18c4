use super::{Expiry, Purpose};
use dsm_runtime::{Declaration, Network, OperatorSpec};

#[test]
fn commands_expire_by_default_also_when_reshaped_and_outcomes_do_not() {
    use dsm_runtime::{CheckOptions, Kind, Parameter, Problem};
    let mut catalogue = crate::catalogue();
    catalogue.add(dsm_rules::declare());
    let probe = Declaration::new("probe", "", |args| {
        let purpose = match args.text("purpose") {
            Some("requests") => Purpose::Requests,
            Some("state") => Purpose::State,
            _ => Purpose::Records,
        };
        let Expiry { wait, command_age } = Expiry::from_args(args, purpose)?;
        Err(Problem::new(format!("{wait:?} {command_age:?}")))
    });
    catalogue.add(
        probe
            .with(Expiry::parameter())
            .with_all(["purpose", "payload"].map(|name| Parameter::new(name, Kind::Text, ""))),
    );
    let text = "DETECT seen{} ON event: s{} END ACTION fan{ n{long} } END ON event: s{} DO action: fan{ n{1} } END";
    let probe = || OperatorSpec::new("probe", "probe");
    let request = || probe().input("s").param("purpose", "requests");
    for (probe, expected) in [
        (probe().input_from("rules", 1), "Some(60s) Some(300000)"),
        (probe().input_from("rules", 1).param("expire", "2min"), "Some(120s) Some(120000)"),
        (probe().input_from("rules", 1).param("purpose", "state"), "Some(60s) None"),
        (request(), "None None"),
        (request().param("expire", "1s"), "Some(1s) None"),
        (request().param("payload", "ON"), "Some(300s) Some(300000)"),
        (request().param("payload", "ON").param("expire", "never"), "None Some(9223372036854775807)"),
        (request().param("payload", "ON").param("purpose", "state"), "None None"),
        (probe().input("s").param("payload", "ON"), "None None"),
        (probe().input("some"), "Some(60s) Some(300000)"),
        (probe().input("rules"), "None None"),
        (probe().input_from("rules", 3), "None None"),
        (probe().input("mixed"), "None None"),
        (probe().input("counted"), "None None"),
    ] {
        let operators = vec![
            OperatorSpec::new("in", "s").param("location", "-").declare(&["int n"]),
            OperatorSpec::new("rules", "rules").param("text", text).input("s"),
            OperatorSpec::new("filter", "some").param("where", "n > 0").input_from("rules", 1),
            OperatorSpec::new("join", "mixed").input("some").input_from("rules", 2),
            OperatorSpec::new("aggregate", "counted")
                .param("fields", "n = count()")
                .param("window", "batch(1h)")
                .input("some"),
            probe,
        ];
        let checked =
            dsm_runtime::check(&Network { operators, ..Network::default() }, &catalogue, &CheckOptions::default());
        assert_eq!(checked.problems.iter().map(|problem| problem.message.as_str()).collect::<Vec<_>>(), [expected]);
    }
}
