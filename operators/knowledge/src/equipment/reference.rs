//! Where a point's readings come from: Brick's external references.

/// A series, or the present value of a BACnet object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference {
    /// The id of a series, or an object such as `analog-input:3`.
    pub name: String,
    /// Where a series is stored, or the number of a device.
    pub source: Option<String>,
    pub is_bacnet: bool,
    pub is_preferred: bool,
}

impl Reference {
    pub fn series(id: &str, stored_at: Option<&str>) -> Self {
        Self { name: id.into(), source: stored_at.map(String::from), is_bacnet: false, is_preferred: false }
    }

    /// From an object such as `analog-input,3`, a device such as `1234` or `device,1234`, and the property to read.
    pub fn bacnet(object: &str, device: Option<&str>, property: Option<&str>) -> Option<Self> {
        let (kind, number) = object.rsplit_once([',', ':'])?;
        let number: u32 = number.trim().parse().ok()?;
        let device = device.and_then(|device| device.rsplit([',', ':']).next()?.trim().parse::<u32>().ok());
        let is_present_value = |property: &str| {
            let name = hyphenated(crate::sparql::split(property).1);
            name == "85" || name.ends_with("present-value")
        };
        property.is_none_or(is_present_value).then(|| Self {
            name: format!("{}:{number}", hyphenated(kind.trim())),
            source: device.map(|device| device.to_string()),
            is_bacnet: true,
            is_preferred: false,
        })
    }

    /// From `bacnet://1234/analog-input,3`, with or without a property.
    pub fn bacnet_uri(uri: &str) -> Option<Self> {
        let mut parts = uri.strip_prefix("bacnet://")?.split('/');
        let device = parts.next();
        Self::bacnet(parts.next()?, device, parts.next())
    }

    /// The names that its readings can have.
    pub fn spellings(&self) -> Vec<String> {
        let with_comma = self.is_bacnet.then(|| self.name.replace(':', ","));
        std::iter::once(self.name.clone()).chain(with_comma).collect()
    }
}

/// `analogInput`, `Analog_Input` and `analog-input` are one name.
fn hyphenated(name: &str) -> String {
    let mut result = String::new();
    let mut follows_lower_case = false;
    for letter in name.chars() {
        if follows_lower_case && letter.is_ascii_uppercase() {
            result.push('-');
        }
        follows_lower_case = letter.is_ascii_lowercase();
        result.push(if letter == '_' { '-' } else { letter.to_ascii_lowercase() });
    }
    result
}
