use super::{Memory, catalogue};
use crate::analysis::{Analysis, Meaning, Plugins, mended};
use std::path::Path;

const NETWORK: &str = r#"package küche {
  import "std/lights";
  prefix h: <urn:home:>;
  connection hub = "mqtt://hub" { qos: 0 };
  stream slot { time start; float `€`; }
  stream reading { string room from $topic[2]; float co2; bool occupancy; [slot] slots; float half = co2 / 2; }
  function high(float ppm, float limit = 1000) = ppm > limit; // 🍳
  operator alarm(expression wrong, reading input) { return seq({ a in input: wrong; b: co2 < a.co2; }, within: 1h, input); }
  reading air = in(hub + "/air/+");
  air |> alarm(high(co2, limit: 900)) |> out("-", payload: {at: ts});
  lamp = lights.motion_light(2min, map(dear = keep(slots, s => s.`€` > 1), air));
  found = scep { SELECT ?e.co2 FROM air };
  test "t" { repeat 2 { give air {co2: 1}, {co2: 2}; } set lamp.delay = 1s; expect no lamp.off; }
}"#;

fn analyse(host: &dsm_runtime::Catalogue, text: &str) -> Analysis {
    Analysis::of(Path::new("net.mdsl"), &Memory(host.clone(), &[("net.mdsl", text.as_bytes())]), Plugins::Skip)
}

#[test]
fn a_file_can_be_cut_anywhere_and_each_mention_is_of_its_own_name() {
    let catalogue = catalogue();
    assert!(analyse(&catalogue, NETWORK).findings.is_empty());
    let mut offered = 0;
    for (cursor, _) in NETWORK.char_indices().step_by(5) {
        // As if the rest of the line had not been typed yet.
        let rest = NETWORK[cursor..].find('\n').map_or("", |at| &NETWORK[cursor + at..]);
        let text = mended(&format!("{}{rest}", &NETWORK[..cursor]), cursor);
        let analysis = analyse(&catalogue, &text);
        for mention in analysis.mentions(0) {
            if let Meaning::Symbol(symbol) = mention.meaning {
                assert_eq!(text[mention.site.start..mention.site.end].trim_matches('`'), symbol.name);
            }
        }
        assert!(analysis.namespace_at(0, cursor).is_none_or(|(name, _)| name.end == cursor));
        offered += usize::from(analysis.choices_at(0, cursor).is_some_and(|(_, choices)| !choices.is_empty()));
    }
    assert!(offered > 100, "{offered}");
}
