//! The public modules by subject, beside the names at the root.

use std::any::TypeId;

#[track_caller]
fn assert_same_type<A: ?Sized + 'static, B: ?Sized + 'static>() {
    assert_eq!(TypeId::of::<A>(), TypeId::of::<B>());
}

#[test]
fn a_name_at_the_root_is_the_type_in_the_module_of_its_subject() {
    assert_same_type::<dyn toolnexus::Tool, dyn toolnexus::tools::Tool>();
    assert_same_type::<toolnexus::Toolkit, toolnexus::toolkit::Toolkit>();
    assert_same_type::<toolnexus::Agent, toolnexus::agents::Agent>();
    assert_same_type::<toolnexus::Caller, toolnexus::auth::Caller>();
    assert_same_type::<toolnexus::McpServer, toolnexus::mcp::McpServer>();
    assert_same_type::<toolnexus::HttpTool, toolnexus::sources::HttpTool>();
    assert_same_type::<toolnexus::App, toolnexus::serving::App>();
    assert_same_type::<toolnexus::SqlStore, toolnexus::store::SqlStore>();
    assert_same_type::<toolnexus::Client, toolnexus::ModelClient>();
}

/// A program may import the macros and have modules of the same names. This stops compiling if the
/// library gets a public module that is named like one of its macros.
#[expect(unused_imports, reason = "the imports themselves are what is checked")]
mod a_program_with_modules_named_like_the_macros {
    use toolnexus::{agent, data, prompt, resource, serve, skill, tool};

    mod agent {}
    mod data {}
    mod prompt {}
    mod resource {}
    mod serve {}
    mod skill {}
    mod tool {}
}
