//! The shim of `intercept`, which has no tool.

sass_shim::attach!(());
