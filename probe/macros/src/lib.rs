//! The `#[profile]` attribute. Use it through `profmon-probe`, with its feature `macros`.

use proc_macro::TokenStream;
use quote::ToTokens;
use syn::ext::IdentExt;
use syn::{Block, Error, Expr, ItemFn, LitStr, Stmt, parse_quote};

#[allow(missing_docs, reason = "documented where `profmon-probe` exports it")]
#[proc_macro_attribute]
pub fn profile(name: TokenStream, function: TokenStream) -> TokenStream {
    // After an error the function is still emitted, so that its callers cause no further errors.
    instrument(name, function.clone())
        .unwrap_or_else(|error| [error.into_compile_error().into(), function].into_iter().collect())
}

fn instrument(name: TokenStream, function: TokenStream) -> syn::Result<TokenStream> {
    let reword = |advice| move |error: Error| Error::new(error.span(), advice);
    let name: Option<LitStr> = syn::parse(name)
        .map_err(reword("expected nothing, or a name in quotes: `#[profile(\"plan\")]`"))?;
    let mut function: ItemFn =
        syn::parse(function).map_err(reword("`#[profile]` goes on a function with a body"))?;
    if let Some(keyword) = function.sig.constness {
        return Err(Error::new_spanned(keyword, "a `const fn` cannot read a clock"));
    }
    // A function's own name comes with its path, in case another function has the same name.
    let own_name = LitStr::new(&function.sig.ident.unraw().to_string(), function.sig.ident.span());
    let name: Expr = match name {
        Some(given) => parse_quote!(#given),
        None => parse_quote!(::profmon_probe::__name!(#own_name, in function)),
    };
    let interval = parse_quote!(let __profmon_call = ::profmon_probe::interval!(#name););
    if function.sig.asyncness.is_some() {
        function.block.stmts.insert(0, interval);
    } else if let Some(future) = returned_future(&mut function.block) {
        future.stmts.insert(0, interval);
    } else {
        function.block.stmts.insert(0, parse_quote!(::profmon_probe::scope!(#name);));
    }
    Ok(function.into_token_stream().into())
}

/// The body of a final `async { … }` or `Box::pin(async { … })`, which is what `#[async_trait]`
/// makes of an `async fn`. Timing the function around it would measure next to nothing.
fn returned_future(body: &mut Block) -> Option<&mut Block> {
    let Stmt::Expr(result, None) = body.stmts.last_mut()? else { return None };
    let future = match result {
        Expr::Call(call) => {
            let Expr::Path(callee) = &*call.func else { return None };
            let mut path = callee.path.segments.iter().rev();
            let pins = path.next()?.ident == "pin" && path.next()?.ident == "Box";
            call.args.first_mut().filter(|_| pins)?
        }
        other => other,
    };
    if let Expr::Async(future) = future { Some(&mut future.block) } else { None }
}
