//! What is refused before a broker is asked.

use crate::support::Folder;

#[test]
fn bad_options_are_named() {
    for (arguments, words) in [
        (r#""kafka://127.0.0.1""#, "names no topic"),
        (r#""kafka://127.0.0.1/a/b""#, "the name of a topic"),
        (r#""kafka://127.0.0.1/a", rejects: "a""#, "the topic that they came from"),
        (r#""kafka://127.0.0.1/a", user: "me""#, "both a `user` and a `password`"),
        (r#""kafka://127.0.0.1/a", sort: true"#, "cannot be sorted"),
        (r#""kafka://127.0.0.1/a", qos: 1"#, "`qos` does not apply to `kafka://`"),
        (r#""kafka://127.0.0.1/a", settings: "client.id=x\nlinger""#, "line 2 of the settings"),
        (r#""kafka://127.0.0.1/a", settings: "lingering.ms=5""#, "the setting `lingering.ms` is refused"),
        (r#""kafka://127.0.0.1/a", settings: "topic.acks=0""#, "dsm sets `topic.acks` itself"),
        (r#""a.csv", start: latest"#, "`start` does not apply to a file"),
    ] {
        let text = format!("stream reading {{ time ts; }} reading all = in({arguments}); print(all);");
        Folder::with(&[("n.mdsl", &text)]).dsm("check n.mdsl").says(2, &[words]);
    }
}
