//! The features that a header states, in any version.

use super::version1;
use profmon_probe::segment::{Feature, Header};

pub fn has_feature(header: &Header, feature: Feature) -> bool {
    let bits =
        if version1::is(header) { version1::features(header) } else { header.features.get() };
    bits & feature.bit() != 0
}
