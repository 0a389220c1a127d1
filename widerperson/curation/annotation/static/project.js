// The list of images, kept up to date with what other people do.

import { assumed, request } from "./server.js";

export const project = { images: [] }; // and the server's id, person, tokens and cursor

/** After the first time, the server sends only the images that have changed. */
export async function refreshProject() {
  const { images, is_whole, ...rest } = await request(`images?since=${project.cursor ?? ""}`);
  const changed = new Map(images.map((image) => [image.id, image]));
  project.images = is_whole ? images : project.images.map((image) => changed.get(image.id) ?? image);
  Object.assign(project, rest);
  assumed.project ??= project.id;
  assumed.person ??= project.person; // from then on, only logging in changes it
}
