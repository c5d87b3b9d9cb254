# Any image with Node 20.19 or later and npm.
ARG BASE_IMAGE=node:24-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /build
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY tsconfig.json ./
COPY src src
RUN npm run build
# The sandbox starts control planes, for the demo and the tests.
RUN rm -r dist/sandbox
RUN npm prune --omit=dev --ignore-scripts --no-audit --no-fund

FROM ${BASE_IMAGE}
ENV NODE_ENV=production
WORKDIR /app
COPY LICENSE package.json ./
COPY --from=build /build/node_modules node_modules
COPY --from=build /build/dist dist
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
EXPOSE 9090
ENTRYPOINT ["node", "/app/dist/cli/main.js"]
CMD ["serve"]
