# An image of your flows. Build it in a project that depends on millrace, and has a package-lock.json:
#   docker build --file node_modules/millrace/deploy/Dockerfile --tag IMAGE .
ARG NODE=22

# The full image has the compiler that better-sqlite3 needs when it finds no prebuilt binary.
FROM node:${NODE}-bookworm AS build
RUN apt-get update && apt-get install --yes --no-install-recommends tini
WORKDIR /app
COPY package.json package-lock.json *.tgz ./
RUN npm ci --omit=dev
RUN rm -rf node_modules/better-sqlite3/deps node_modules/better-sqlite3/build/Release/obj* node_modules/better-sqlite3/build/Release/*.a
COPY . .
# The files belong to root and keep their modes, so one that only its owner could read would stop the pod.
RUN rm -f *.tgz && chmod -R a+rX .

FROM node:${NODE}-bookworm-slim
COPY --from=build /usr/bin/tini /usr/bin/tini
COPY --from=build /app /app
WORKDIR /app
ENV NODE_ENV=production PATH=/app/node_modules/.bin:$PATH
# A number, because Kubernetes can't tell from a name that it isn't root's.
USER 1000:1000
EXPOSE 4680
# As process 1, Node would miss a signal that comes while it starts, and would leave what commands orphan as zombies.
ENTRYPOINT ["tini", "--", "millrace"]
CMD ["serve", "flows", "--host", "0.0.0.0"]
