//! The macros that melior's core needs.
//!
//! The crate of the same name links TableGen to wrap MLIR's own dialects and passes, and does not
//! build unless a variable or `PATH` leads it to LLVM 22. We use none of those wrappers, so here
//! they expand to nothing.
#![forbid(unsafe_code)]

use proc_macro::{TokenStream, TokenTree};

/// Defines `is_integer` for `mlirTypeIsAInteger`, and so on.
#[proc_macro]
pub fn type_check_functions(names: TokenStream) -> TokenStream {
    checks(names, "mlirTypeIsA")
}

/// Defines `is_string` for `mlirAttributeIsAString`, and so on.
#[proc_macro]
pub fn attribute_check_functions(names: TokenStream) -> TokenStream {
    checks(names, "mlirAttributeIsA")
}

fn checks(names: TokenStream, prefix: &str) -> TokenStream {
    let names = names.into_iter().filter(|token| matches!(token, TokenTree::Ident(_)));
    let methods = names.map(|name| {
        let method = snake_case(name.to_string().trim_start_matches(prefix));
        format!("fn is_{method}(&self) -> bool {{ unsafe {{ mlir_sys::{name}(self.to_raw()) }} }}")
    });
    methods.collect::<String>().parse().expect("the methods are Rust")
}

/// `DenseFPElements` gives `dense_fp_elements`, and `DenseI32Array` gives `dense_i32_array`.
fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.chars().collect();
    let mut snake = String::new();
    for (index, letter) in letters.iter().enumerate() {
        let starts_word = index > 0
            && letter.is_uppercase()
            && (letters[index - 1].is_lowercase()
                || letters.get(index + 1).is_some_and(|next| next.is_lowercase()));
        if starts_word {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

macro_rules! expand_to_nothing {
    ($($name:ident),*) => {$(
        /// Expands to nothing.
        #[proc_macro]
        pub fn $name(_: TokenStream) -> TokenStream {
            TokenStream::new()
        }
    )*};
}

expand_to_nothing!(
    binary_operations,
    conversion_passes,
    dialect,
    passes,
    typed_unary_operations,
    unary_operations
);
