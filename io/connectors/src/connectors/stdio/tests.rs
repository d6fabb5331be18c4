use dsm_runtime::OperatorSpec;

#[test]
fn standard_output_has_a_header_also_without_rows() {
    let printed = |rows: &[serde_json::Value]| {
        let out = OperatorSpec::new("out", "o")
            .param("location", "-")
            .param("format", "csv")
            .param("zone", "Asia/Kolkata")
            .input("s");
        crate::harness().feed("s", &["time ts", "int n"], rows).with(out).check(0..3).stdout
    };
    assert_eq!(printed(&[]), "ts,n\n");
    assert_eq!(printed(&[serde_json::json!({"ts": 0, "n": 1})]), "ts,n\n1970-01-01T05:30:00.000+05:30,1\n");
}
