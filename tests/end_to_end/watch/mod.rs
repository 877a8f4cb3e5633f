//! `profmon watch`, and the commands that read its folder.

mod folder;
mod incidents;
mod site;
mod timeline;
