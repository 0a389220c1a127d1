// The list of images, kept up to date with what other people do.

import { assumed, request } from "./server.js";

export const project = { images: [] }; // and the server's id, person, tokens and cursor

/** After the first time, the server sends only the images that have changed. */
export async function refreshProject() {
  const since = project.cursor && project.person === assumed.person ? `?since=${project.cursor}` : "";
  const { images, is_whole, ...rest } = await request(`images${since}`);
  if (is_whole) project.images = images;
  else if (images.length) {
    const changed = new Map(images.map((image) => [image.id, image]));
    project.images = project.images.map((image) => changed.get(image.id) ?? image);
  }
  const isOutdated = !is_whole && rest.person !== project.person; // where one may vote depends on who one is
  Object.assign(project, rest, isOutdated ? { cursor: null } : {});
  assumed.project ??= project.id;
  assumed.person ??= project.person; // from then on, only logging in changes it
}
