use dsm_runtime::{Declaration, Network, OperatorSpec};

#[test]
fn commands_expire_by_default_also_when_reshaped_and_outcomes_do_not() {
    use dsm_runtime::{CheckOptions, Kind, Parameter, Problem};
    let mut catalogue = crate::catalogue();
    catalogue.add(dsm_rules::declare());
    let probe = Declaration::new("probe", "", |args| Err(Problem::new(format!("{:?}", super::expiry(args)?))));
    catalogue.add(probe.with(Parameter::new("expire", Kind::Duration, "")));
    let text = "DETECT seen{} ON event: s{} END ACTION fan{ n{long} } END ON event: s{} DO action: fan{ n{1} } END";
    let probe = || OperatorSpec::new("probe", "probe");
    for (probe, expected) in [
        (probe().input_from("rules", 1), "Some(60s)"),
        (probe().input_from("rules", 1).param("expire", "5min"), "Some(300s)"),
        (probe().input("some"), "Some(60s)"),
        (probe().input("rules"), "None"),
        (probe().input_from("rules", 3), "None"),
        (probe().input("mixed"), "None"),
        (probe().input("counted"), "None"),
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
