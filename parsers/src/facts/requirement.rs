//! What a job needs from outside itself, by name.

use super::{Text, worded};

worded! {
    /// `Service` is one of Nomad's own catalogue, and `Volume` a host volume.
    Needed {
        Service = "service",
        ConsulService = "Consul service",
        Upstream = "upstream",
        Variable = "variable",
        ConsulKey = "Consul key",
        VaultSecret = "Vault secret",
        Volume = "host volume",
        CsiVolume = "CSI volume",
    }
}

impl Needed {
    pub fn of_volume(kind: &str) -> Self {
        if kind == "csi" { Self::CsiVolume } else { Self::Volume }
    }

    /// Its name is a path, which for a listing is the start of many.
    pub fn is_path(self) -> bool {
        matches!(self, Self::Variable | Self::ConsulKey | Self::VaultSecret)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Requirement {
    pub kind: Needed,
    /// Without a tag, a datacenter or a namespace. For a volume, its source.
    pub name: Text,
}
