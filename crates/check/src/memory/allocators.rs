//! Has the frameworks give each tensor an allocation of its own.
//!
//! By default they cut tensors out of large blocks, where an overflow into the next one is within
//! bounds as far as the driver knows.

use std::{collections::BTreeMap, env};

struct Setting {
    framework: &'static str,
    variable: &'static str,
    value: &'static str,
    /// Other variables by which a user chooses the allocator.
    alternatives: &'static [&'static str],
}

const SETTINGS: [Setting; 3] = [
    // Unlike `PYTORCH_NO_CUDA_MEMORY_CACHING`, this keeps CUDA graphs working.
    Setting {
        framework: "PyTorch",
        variable: "PYTORCH_CUDA_ALLOC_CONF",
        value: "backend:cudaMallocAsync",
        alternatives: &["PYTORCH_ALLOC_CONF", "PYTORCH_NO_CUDA_MEMORY_CACHING"],
    },
    Setting {
        framework: "JAX",
        variable: "XLA_PYTHON_CLIENT_ALLOCATOR",
        value: "platform",
        alternatives: &[],
    },
    Setting {
        framework: "TensorFlow",
        variable: "TF_GPU_ALLOCATOR",
        value: "cuda_malloc_async",
        alternatives: &[],
    },
];

impl Setting {
    /// The variable by which the user has chosen this framework's allocator.
    fn users_choice(&self) -> Option<&'static str> {
        let mut names = [self.variable].into_iter().chain(self.alternatives.iter().copied());
        names.find(|name| env::var_os(name).is_some())
    }
}

/// For each framework whose allocator the user has not chosen, its variable and our value.
pub fn variables_to_set() -> BTreeMap<&'static str, &'static str> {
    let open = SETTINGS.iter().filter(|setting| setting.users_choice().is_none());
    open.map(|setting| (setting.variable, setting.value)).collect()
}

/// Lines that tell the user what was set, and what was not.
pub fn describe() -> Vec<String> {
    let set: Vec<_> =
        variables_to_set().iter().map(|(name, value)| format!("{name}={value}")).collect();
    let set = (!set.is_empty())
        .then(|| format!("setting {}, so that each tensor has bounds of its own", set.join(" ")));
    let kept = SETTINGS.iter().filter_map(|setting| {
        let (name, framework) = (setting.users_choice()?, setting.framework);
        Some(format!(
            "keeping your {name}; if {framework} then pools its tensors, an overflow from one into \
            the next is not seen"
        ))
    });
    set.into_iter().chain(kept).collect()
}
